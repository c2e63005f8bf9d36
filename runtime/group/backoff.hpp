// The two ways to wait that come before sleeping.
#pragma once

namespace tutti::runtime {

/// Tells the CPU that this is a spin loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Yields, unless that has lately cost this thread whole time slices.
bool try_yield();

/// Whether this thread's last yield let another run. That may be a peer, which spinning would only hold up.
bool shares_cpu();

}  // namespace tutti::runtime
