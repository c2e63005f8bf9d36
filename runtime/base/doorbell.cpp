#include "runtime/base/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace tutti::runtime {
namespace {

/// No system call waits for a futex and for descriptors at once, so such a sleep must be brief.
constexpr std::chrono::microseconds mixed_sleep{100};

}  // namespace

std::uint32_t Doorbell::rings() const { return __atomic_load_n(word_, __ATOMIC_SEQ_CST); }

void Doorbell::ring() const {
  __atomic_fetch_add(word_, 1, __ATOMIC_SEQ_CST);
  syscall(SYS_futex, word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Doorbell::sleep(std::uint32_t rings_seen, Clock::duration longest) const {
  const timespec timeout = to_timespec(longest);
  syscall(SYS_futex, word_, FUTEX_WAIT, rings_seen, &timeout, nullptr, 0);
}

void Wakeups::sleep(const Doorbell& bell) {
  if (descriptors.empty()) {
    bell.sleep(rings_seen, longest);
    return;
  }
  const timespec timeout = to_timespec(doorbell ? std::min<Clock::duration>(longest, mixed_sleep) : longest);
  ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
}

}  // namespace tutti::runtime
