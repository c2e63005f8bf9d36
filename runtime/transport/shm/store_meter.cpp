#include "runtime/transport/shm/store_meter.hpp"

#include <algorithm>
#include <tutti/port.hpp>

namespace tutti::runtime {
namespace {

/// Streamed data reaches the receiver from memory, which the sender's clock does not see.
constexpr double streaming_handicap = 1.2;
/// Rounds between trials. What streaming costs hardly changes, whereas the other cost follows the cores.
constexpr int longest_wait_to_try_streaming = 32;
constexpr int longest_wait_to_try_caching = 4;

}  // namespace

void StoreMeter::record(double cost) {
  samples_[fills_left_] = cost;
  if (fills_left_ != 0) return;
  std::ranges::sort(samples_);
  end_round(samples_[timed_fills / 2]);
}

void StoreMeter::end_round(double cost) {
  (streaming_wins_ != on_trial_ ? streaming_cost_ : cached_cost_) = cost;
  const bool streaming_wins = streaming_cost_ != 0 && streaming_cost_ * streaming_handicap < cached_cost_;
  if (streaming_wins != streaming_wins_) {
    // One round may have been disturbed, so the loser soon gets another.
    trial_interval_ = 1;
    rounds_since_trial_ = 0;
  } else if (on_trial_) {
    const int longest = streaming_wins ? longest_wait_to_try_caching : longest_wait_to_try_streaming;
    trial_interval_ = std::min(2 * trial_interval_, longest);
    rounds_since_trial_ = 0;
  } else {
    ++rounds_since_trial_;
  }
  streaming_wins_ = streaming_wins;
  on_trial_ = rounds_since_trial_ == trial_interval_;
  fills_left_ = on_trial_ ? static_cast<int>(engine::slot_count) + timed_fills : usual_fills;
}

}  // namespace tutti::runtime
