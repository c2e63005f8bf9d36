#include "runtime/transport/shm/slot_filler.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/base/system.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace tutti::runtime {

#ifdef __x86_64__
namespace {

// NOLINTBEGIN(portability-simd-intrinsics): there is no portable streaming store.
/// Slots start on a cache line.
void stream(std::byte* slot, const std::byte* source, std::size_t bytes) {
  constexpr std::size_t line_bytes = 64;
  const std::size_t whole = bytes - bytes % line_bytes;
  for (std::size_t line = 0; line < whole; line += line_bytes) {
#pragma GCC unroll 4
    for (std::size_t at = line; at < line + line_bytes; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(slot + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + at)));
    }
  }
  std::memcpy(slot + whole, source + whole, bytes - whole);
  // Streaming stores are not ordered with later ones.
  _mm_sfence();
}
// NOLINTEND(portability-simd-intrinsics)

}  // namespace

void SlotFiller::fill(std::byte* slot, const std::byte* source, std::size_t bytes,
                      std::uint64_t message_bytes) {
  // The bands end at 16 KiB, 256 KiB and 4 MiB.
  const std::size_t band = (std::bit_width((message_bytes - 1) >> 14) + 3) / 4;
  StoreMeter& meter = meters_[std::min(band, meters_.size() - 1)];
  const StoreMeter::Fill how = streams_ ? StoreMeter::Fill{*streams_, false} : meter.next();
  const Clock::time_point start = how.timed ? Clock::now() : Clock::time_point{};
  if (how.streams) {
    stream(slot, source, bytes);
  } else {
    std::memcpy(slot, source, bytes);
  }
  if (!how.timed) return;
  // Stores that are still queued count too.
  _mm_mfence();
  meter.record(static_cast<double>((Clock::now() - start).count()) / static_cast<double>(bytes));
}
#else
void SlotFiller::fill(std::byte* slot, const std::byte* source, std::size_t bytes, std::uint64_t) {
  std::memcpy(slot, source, bytes);
}
#endif

}  // namespace tutti::runtime
