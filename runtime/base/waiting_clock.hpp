// The time that counts towards a deadline.
#pragma once

#include <algorithm>
#include <utility>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// It runs only while somebody keeps looking at it. A long gap between two looks means that the process was
/// stopped or was computing, and that time must not bring a deadline nearer.
class WaitingClock {
 public:
  using Time = Clock::duration;
  static constexpr Time never = Time::max();
  /// A thread that waits for a time on this clock sleeps for at most this long at once.
  static constexpr Clock::duration longest_sleep = std::chrono::milliseconds{50};

  /// Only differences have a meaning.
  Time now() {
    const Clock::time_point look = Clock::now();
    return waited_ += std::min(look - std::exchange(last_look_, look), 2 * longest_sleep);
  }

 private:
  Clock::time_point last_look_;
  Time waited_{};
};

}  // namespace tutti::runtime
