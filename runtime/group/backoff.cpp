#include "runtime/group/backoff.hpp"

#include <sched.h>

#include <algorithm>

#include "runtime/base/system.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

/// Yielding to a process that computes costs its whole time slice, whereas a sleeper that is woken runs at
/// once. So a thread that keeps losing slices goes straight to sleep for a while. A cheap yield takes one off
/// its debt.
constexpr Clock::duration costly_yield = 1ms;
constexpr int debt_per_costly_yield = 8;
constexpr int most_debt = 3 * debt_per_costly_yield;
constexpr Clock::duration yield_ban = 20ms;
thread_local int debt = 0;
thread_local Clock::time_point yield_again_at;

/// A yield this long let another thread run.
constexpr Clock::duration taken_yield = 3us;
thread_local bool last_yield_was_taken = false;

}  // namespace

bool try_yield() {
  const Clock::time_point before = Clock::now();
  if (before < yield_again_at) return false;
  sched_yield();
  const Clock::time_point after = Clock::now();
  last_yield_was_taken = after - before > taken_yield;
  debt = std::clamp(debt + (after - before > costly_yield ? debt_per_costly_yield : -1), 0, most_debt);
  if (debt == most_debt) yield_again_at = after + yield_ban;
  return true;
}

bool shares_cpu() { return last_yield_was_taken; }

}  // namespace tutti::runtime
