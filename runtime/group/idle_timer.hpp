// For how long a call has been watched without making progress.
#pragma once

#include <optional>
#include <utility>

#include "runtime/base/waiting_clock.hpp"

namespace tutti::runtime {

class IdleTimer {
 public:
  /// `activity` is any number that changes with progress. Returns zero if it has just changed.
  Clock::duration look(std::uint64_t activity) {
    const WaitingClock::Time now = clock_.now();
    if (std::exchange(activity_, activity) != activity || !idle_since_) idle_since_ = now;
    return now - *idle_since_;
  }

  /// For the next call.
  void reset() { idle_since_.reset(); }

 private:
  WaitingClock clock_;
  std::optional<WaitingClock::Time> idle_since_;
  std::uint64_t activity_ = 0;
};

}  // namespace tutti::runtime
