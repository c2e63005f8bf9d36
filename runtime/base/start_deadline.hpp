// How long the waits of a job's start may last.
#pragma once

#include <functional>
#include <string>

#include "runtime/base/settings.hpp"
#include "runtime/base/waiting_clock.hpp"

namespace tutti::runtime {

/// The deadline of one wait. TUTTI_TIMEOUT sets it, and TUTTI_STALL_WARNING a warning before it.
class StartDeadline {
 public:
  explicit StartDeadline(const Settings& settings);

  /// Since this was made.
  Clock::duration waited() { return clock_.now() - start_; }
  bool has_run_out() { return waited() >= deadline_; }
  void end_in(Clock::duration time) { deadline_ = waited() + time; }
  [[nodiscard]] Error timed_out(std::string_view what) const;

  /// Warns with `state` if that is due, and says when to look again.
  Clock::time_point next_look(const std::function<std::string()>& state);

 private:
  const Settings& settings_;
  WaitingClock clock_;
  WaitingClock::Time start_ = clock_.now();
  Clock::duration deadline_;
  Clock::duration warning_;
};

/// For how long a rank waits for a `Shortage` to pass. That is a little less than TUTTI_TIMEOUT, so that it
/// can tell the others the cause before they time out, and a minute if there is no time-out.
Clock::duration time_for_shortage(const Settings& settings);

/// A shortage that has lasted this long gets a warning.
inline constexpr Clock::duration quiet_shortage = std::chrono::seconds{1};

/// Does `work` again for as long as it throws a `Shortage`, or fails while there is no descriptor to be had,
/// and `time_for_shortage` is not over.
void outlast_shortage(const Settings& settings, const std::function<void()>& work);

}  // namespace tutti::runtime
