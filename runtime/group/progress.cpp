#include "runtime/group/progress.hpp"

#include <sched.h>

#include <algorithm>

#include "runtime/group/group.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration spin_time = 30us;
constexpr Clock::duration yield_time = 1ms;
/// The idle hook may be slow, or yield itself, so an ordinary wait for a turn on the CPU goes without it.
constexpr Clock::duration hook_time = 200us;
constexpr Clock::duration shortest_sleep = 200us;
constexpr Clock::duration longest_sleep = 20ms;
/// Nothing wakes a sleeper for the idle hook's traffic, or for a group that is listed meanwhile.
constexpr Clock::duration longest_shared_sleep = 500us;

/// Yielding to a process that computes costs its whole time slice, whereas a sleeper that is woken runs at
/// once. So a thread that keeps losing slices goes straight to sleep for a while. A cheap yield takes one off
/// its debt.
constexpr Clock::duration costly_yield = 1ms;
constexpr int debt_per_costly_yield = 8;
constexpr int most_debt = 3 * debt_per_costly_yield;
constexpr Clock::duration yield_ban = 20ms;
thread_local int debt = 0;
thread_local Clock::time_point yield_again_at;

/// A yield this long let another thread run. That may be the peer, which spinning would only hold up.
constexpr Clock::duration taken_yield = 3us;
thread_local bool shares_cpu = false;

bool try_yield() {
  const Clock::time_point before = Clock::now();
  if (before < yield_again_at) return false;
  sched_yield();
  const Clock::time_point after = Clock::now();
  shares_cpu = after - before > taken_yield;
  debt = std::clamp(debt + (after - before > costly_yield ? debt_per_costly_yield : -1), 0, most_debt);
  if (debt == most_debt) yield_again_at = after + yield_ban;
  return true;
}

}  // namespace

Progress::Progress(const Doorbell& doorbell, std::function<void()> on_idle, bool with_thread)
    : doorbell_(doorbell), on_idle_(std::move(on_idle)) {
  if (with_thread) thread_ = start_thread("tutti-progress", [this] { serve(); });
}

Progress::~Progress() {
  if (!has_thread()) return;
  if (getpid() != own_process_) {
    // A forked child has no such thread to join, and a condition that it waits on could never be destroyed.
    new (&thread_) std::thread;
    new (&changed_) std::condition_variable;
    return;
  }
  stopping_ = true;
  notify();
  thread_.join();
}

void Progress::add(Group& group) {
  const std::lock_guard lock(mutex_);
  groups_.push_back(&group);
  any_listed_ = true;
}

void Progress::remove(Group& group) {
  const std::lock_guard lock(mutex_);
  std::erase(groups_, &group);
  any_listed_ = !groups_.empty();
}

void Progress::notify() {
  if (!has_thread()) return;
  {
    const std::lock_guard lock(mutex_);
    notified_ = true;
  }
  changed_.notify_one();
}

void Progress::call_idle_hook() const {
  if (on_idle_) on_idle_();
}

Clock::duration Progress::advance_others(const Group* own, Wakeups* wakeups) {
  Clock::duration idle = Clock::duration::max();
  // From the back, since a group that finishes leaves the list.
  for (std::size_t i = ~std::size_t{0}; any_listed_;) {
    std::unique_lock list(mutex_);
    i = std::min(i, groups_.size());
    if (i-- == 0) break;
    Group& group = *groups_[i];
    if (&group == own) continue;
    const std::unique_lock hold = group.try_hold();
    list.unlock();
    if (hold) idle = std::min(idle, group.advance(wakeups));
  }
  return idle;
}

void Progress::wait(Group& own, const std::function<bool()>& finished) {
  for (;;) {
    const Clock::duration idle = own.advance(nullptr);
    if (finished()) return;
    pause(&own, std::min(idle, advance_others(&own, nullptr)), finished);
    if (finished()) return;
  }
}

void Progress::pause(Group* own, Clock::duration idle, const std::function<bool()>& finished) {
  if (own != nullptr && own->may_spin() && !shares_cpu && idle < spin_time) return relax();
  if (own != nullptr && idle >= hook_time) call_idle_hook();
  if (idle < yield_time && try_yield()) return;

  const bool shared = own == nullptr || on_idle_;
  Wakeups& wakeups = own != nullptr ? own->wakeups() : thread_wakeups_;
  wakeups.reset(doorbell_.rings(),
                std::clamp(idle / 4, shortest_sleep, shared ? longest_shared_sleep : longest_sleep));
  const bool own_is_idle = own == nullptr || own->advance(&wakeups) != Clock::duration{};
  if (own_is_idle && !finished() && advance_others(own, &wakeups) != Clock::duration{})
    wakeups.sleep(doorbell_);
}

void Progress::serve() {
  // Being woken must not take the CPU from the thread that has just started a call.
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
  const std::function<bool()> stopping = [this] { return stopping_.load(); };
  while (!stopping_) {
    const Clock::duration idle = advance_others(nullptr, nullptr);
    if (idle != Clock::duration::max()) {
      if (any_listed_) pause(nullptr, idle, stopping);
      continue;
    }
    std::unique_lock lock(mutex_);
    if (groups_.empty()) {
      changed_.wait(lock, [this] { return notified_; });
    } else {
      changed_.wait_for(lock, longest_shared_sleep, [this] { return notified_; });
    }
    notified_ = false;
  }
}

}  // namespace tutti::runtime
