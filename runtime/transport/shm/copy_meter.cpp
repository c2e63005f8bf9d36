#include "runtime/transport/shm/copy_meter.hpp"

#include <algorithm>
#include <bit>

namespace tutti::runtime {
namespace {

/// The first band ends at 64 KiB, and each is four times as wide as the one before.
constexpr int band_count = 8;

/// A chunk costs the receiver's copy, and as much again at the sender.
constexpr WayChooser::Habits copy_habits{
    .weights = {1, 2}, .longest_waits = {64, 64}, .fastest_rise = 1.5, .doubts_a_change = false};

}  // namespace

std::uint32_t CopyMeter::bit_for(std::uint64_t message_bytes) {
  const int factors_of_four = (static_cast<int>(std::bit_width(message_bytes >> 16)) + 1) / 2;
  return 1U << std::min(factors_of_four, band_count - 1);
}

void CopyMeter::record(std::uint64_t message_bytes, Way way, double cost) {
  if (bands_.empty()) bands_.assign(band_count, WayChooser{copy_habits});
  const std::uint32_t bit = bit_for(message_bytes);
  WayChooser& band = bands_[std::countr_zero(bit)];
  band.record(static_cast<WayChooser::Way>(way), cost);
  if (static_cast<Way>(band.next()) == Way::read) {
    wants_to_read_ |= bit;
  } else {
    wants_to_read_ &= ~bit;
  }
}

}  // namespace tutti::runtime
