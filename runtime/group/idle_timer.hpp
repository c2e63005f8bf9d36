// For how long a call has been watched without making progress.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

class IdleTimer {
 public:
  /// `activity` is any number that changes with progress. Returns zero if it has just changed.
  Clock::duration look(std::uint64_t activity) {
    const Clock::time_point now = Clock::now();
    const bool has_progressed = std::exchange(activity_, activity) != activity || !last_look_;
    idle_ = has_progressed ? Clock::duration{} : idle_ + std::min(now - *last_look_, longest_counted_gap);
    last_look_ = now;
    return idle_;
  }

  /// For the next call.
  void reset() { last_look_.reset(); }

 private:
  /// A thread that waits looks far more often than this. A longer gap means that the process was stopped or
  /// was computing, and that time must not bring a time-out nearer.
  static constexpr Clock::duration longest_counted_gap = std::chrono::milliseconds{100};

  std::optional<Clock::time_point> last_look_;
  Clock::duration idle_{};
  std::uint64_t activity_ = 0;
};

}  // namespace tutti::runtime
