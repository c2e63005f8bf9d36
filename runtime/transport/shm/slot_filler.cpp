#include "runtime/transport/shm/slot_filler.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/base/system.hpp"
#include "runtime/transport/copy_past_cache.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace tutti::runtime {

#ifdef __x86_64__
void SlotFiller::fill(std::byte* slot, const std::byte* source, std::size_t bytes,
                      std::uint64_t message_bytes) {
  // The bands end at 16 KiB, 256 KiB and 4 MiB.
  constexpr std::size_t band_count = 4;
  meters_.resize(band_count);
  const std::size_t band = (std::bit_width((message_bytes - 1) >> 14) + 3) / 4;
  StoreMeter& meter = meters_[std::min(band, band_count - 1)];
  const StoreMeter::Fill how = streams_ ? StoreMeter::Fill{*streams_, false} : meter.next();
  const Clock::time_point start = how.timed ? Clock::now() : Clock::time_point{};
  if (how.streams) {
    copy_past_cache(slot, source, bytes);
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
