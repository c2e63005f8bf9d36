#include "runtime/transport/copy_past_cache.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace tutti::runtime {

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics): there is no portable streaming store.
void copy_past_cache(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t line_bytes = 64;
  std::size_t line = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % line_bytes);
  std::memcpy(to, from, line);
  for (; line + line_bytes <= bytes; line += line_bytes) {
#pragma GCC unroll 4
    for (std::size_t at = line; at < line + line_bytes; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
  }
  std::memcpy(to + line, from + line, bytes - line);
  // Streaming stores are not ordered with later ones.
  _mm_sfence();
}
// NOLINTEND(portability-simd-intrinsics)
#else
void copy_past_cache(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}
#endif

}  // namespace tutti::runtime
