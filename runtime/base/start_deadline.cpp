#include "runtime/base/start_deadline.hpp"

#include <fmt/core.h>

#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

/// Never, for no time.
Clock::duration or_never(std::chrono::duration<double> time) {
  return time.count() > 0 ? std::chrono::duration_cast<Clock::duration>(time) : WaitingClock::never;
}

/// Libraries that fail for want of a descriptor seldom say so.
void blame_descriptors_if_out(const std::function<void()>& work) try { work(); } catch (const Shortage&) {
  throw;
} catch (const Error&) {
  require_spare_descriptors(1, "for a rank's set-up");
  throw;
}

}  // namespace

StartDeadline::StartDeadline(const Settings& settings)
    : settings_(settings),
      deadline_(or_never(settings.timeout)),
      warning_(or_never(settings.stall_warning)) {}

Error StartDeadline::timed_out(std::string_view what) const {
  return {Cause::timeout,
          fmt::format("timed out (TUTTI_TIMEOUT={}): {}", settings_.text_of("TUTTI_TIMEOUT"), what)};
}

Clock::time_point StartDeadline::next_look(const std::function<std::string()>& state) {
  if (waited() >= warning_) {
    settings_.log(LogLevel::warn, fmt::format("still waiting after {} s: {}",
                                              settings_.text_of("TUTTI_STALL_WARNING"), state()));
    warning_ = WaitingClock::never;
  }
  return Clock::now() + std::min(std::min(deadline_, warning_) - waited(), WaitingClock::longest_sleep);
}

Clock::duration time_for_shortage(const Settings& settings) {
  const Clock::duration timeout = or_never(settings.timeout);
  return timeout == WaitingClock::never ? 1min : timeout - std::min<Clock::duration>(timeout / 3, 5s);
}

void outlast_shortage(const Settings& settings, const std::function<void()>& work) {
  StartDeadline deadline{settings};
  for (bool has_warned = false;;) {
    try {
      return blame_descriptors_if_out(work);
    } catch (const Shortage& shortage) {
      const Clock::duration waited = deadline.waited();
      if (waited >= time_for_shortage(settings)) throw;
      if (waited >= quiet_shortage && !std::exchange(has_warned, true))
        settings.log(LogLevel::warn, fmt::format("{}; trying again", shortage.what()));
      std::this_thread::sleep_for(std::min(waited, WaitingClock::longest_sleep));
    }
  }
}

}  // namespace tutti::runtime
