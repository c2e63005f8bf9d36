#include "runtime/transport/copy_from_peer.hpp"

#include <algorithm>
#include <cstring>

namespace tutti::runtime {

#ifdef __x86_64__
namespace {

constexpr std::size_t line_bytes = 64;
/// Enough lines on their way to cover the time that one takes, and no more than a core can wait for at once.
constexpr std::size_t bytes_ahead = 16 * line_bytes;

/// It never looks beyond its source, where the peer may be about to write.
template <class Vector>
[[gnu::always_inline]] inline void copy_lines(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t at = 0; at < std::min(bytes, bytes_ahead); at += line_bytes) __builtin_prefetch(from + at);
  std::size_t line = 0;
  for (; line + line_bytes <= bytes; line += line_bytes) {
    if (line + bytes_ahead < bytes) __builtin_prefetch(from + line + bytes_ahead);
#pragma GCC unroll 4
    for (std::size_t at = 0; at < line_bytes; at += sizeof(Vector)) {
      Vector part;
      std::memcpy(&part, from + line + at, sizeof part);
      std::memcpy(to + line + at, &part, sizeof part);
    }
  }
  std::memcpy(to + line, from + line, bytes - line);
}

[[gnu::target("avx2")]] void copy_with_avx2(std::byte* to, const std::byte* from, std::size_t bytes) {
  copy_lines<char __attribute__((vector_size(32)))>(to, from, bytes);
}

}  // namespace

void copy_from_peer(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (__builtin_cpu_supports("avx2")) return copy_with_avx2(to, from, bytes);
  copy_lines<char __attribute__((vector_size(16)))>(to, from, bytes);
}
#else
void copy_from_peer(std::byte* to, const std::byte* from, std::size_t bytes) { std::memcpy(to, from, bytes); }
#endif

}  // namespace tutti::runtime
