#include "runtime/transport/shm/copy_meter.hpp"

#include <algorithm>
#include <bit>

namespace tutti::runtime {
namespace {

/// A chunk costs the receiver's copy, and as much again at the sender.
constexpr double copies_per_chunk = 2;
/// Page faults and lost time slices only ever add to a cost, so an estimate falls at once and rises slowly.
constexpr double fastest_rise = 1.5;
/// The dearer way gets a trial after 1, 2, 4 and at last this many messages.
constexpr int longest_trial_interval = 64;

}  // namespace

std::uint32_t CopyMeter::bit_for(std::uint64_t message_bytes) {
  const int factors_of_four = (static_cast<int>(std::bit_width(message_bytes >> 16)) + 1) / 2;
  return 1U << std::min<int>(factors_of_four, std::tuple_size_v<decltype(bands_)> - 1);
}

void CopyMeter::record(std::uint64_t message_bytes, Way way, double cost) {
  const std::uint32_t bit = bit_for(message_bytes);
  Band& band = bands_[std::countr_zero(bit)];
  const bool in_chunks = way == Way::chunks;
  double& estimate = in_chunks ? band.chunks : band.read;
  if (in_chunks) cost *= copies_per_chunk;
  estimate = estimate == 0 ? cost : std::min(cost, estimate * fastest_rise);

  const bool chunks_win = band.chunks < band.read;
  if (in_chunks == chunks_win) {
    band.since_trial = std::min(band.since_trial + 1, band.trial_interval);
  } else {
    band.since_trial = 0;
    band.trial_interval = std::min(2 * band.trial_interval, longest_trial_interval);
  }
  const bool trial_is_due = band.since_trial == band.trial_interval;
  wants_to_read_ = chunks_win == trial_is_due ? wants_to_read_ | bit : wants_to_read_ & ~bit;
}

}  // namespace tutti::runtime
