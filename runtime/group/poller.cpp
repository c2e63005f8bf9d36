#include "runtime/group/poller.hpp"

#include <algorithm>

#include "runtime/group/backoff.hpp"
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

/// A rank that never sleeps, and has a CPU to itself, serves the idle hook as soon as its peer is plainly
/// late. It yields only now and then, to learn whether the CPU is still its own.
constexpr Clock::duration early_hook_time = 3us;
constexpr unsigned turns_between_yields = 32;

}  // namespace

Poller::Poller(const Doorbell& doorbell, std::function<void()> on_idle, const Settings& settings)
    : doorbell_(doorbell),
      on_idle_(std::move(on_idle)),
      may_sleep_(settings.sleep),
      uses_thread_(settings.progress_thread) {}

void Poller::add(Group& group) {
  const std::lock_guard lock(mutex_);
  groups_.push_back(&group);
  has_groups_.store(true, std::memory_order_relaxed);
}

void Poller::remove(Group& group) {
  const std::lock_guard lock(mutex_);
  std::erase(groups_, &group);
  has_groups_.store(!groups_.empty(), std::memory_order_relaxed);
}

void Poller::call_idle_hook() const {
  if (on_idle_) on_idle_();
}

Clock::duration Poller::advance_groups(Wakeups* wakeups, const Group* skipped) {
  Clock::duration idle = no_group;
  // From the back, since a group that finishes leaves the list.
  for (std::size_t index = SIZE_MAX; index != 0 && has_groups();) {
    std::unique_lock list(mutex_);
    if (groups_.empty()) break;
    index = std::min(index, groups_.size()) - 1;
    Group& group = *groups_[index];
    if (&group == skipped || group.waiters_ != 0) continue;
    const Group::Lock lock = group.lock_.try_take();
    list.unlock();
    // A waiter may have come, and queued a blocking call, just before the lock was taken.
    if (lock && group.waiters_ == 0) idle = std::min(idle, group.advance(wakeups));
  }
  return idle;
}

void Poller::wait(Group& own, const Request& request, Wakeups& wakeups) {
  const bool is_crowded = own.members().crowded_here;
  for (unsigned turn = 0; request.pending(); ++turn) {
    Group::Lock lock = own.lock_.try_take();
    if (!lock) {
      std::this_thread::yield();
      continue;
    }
    Clock::duration idle = own.advance(nullptr);
    if (!request.pending()) return;
    const bool is_running = own.runner_.is_running();
    lock.unlock();
    idle = std::min(idle, advance_groups(nullptr));

    const bool may_spin = !is_crowded && is_running;
    const bool keeps_cpu = may_spin && !may_sleep_;
    if (idle >= (keeps_cpu ? early_hook_time : hook_time)) call_idle_hook();
    if (keeps_cpu && !shares_cpu() && turn % turns_between_yields != 0) {
      relax();
    } else if (!pause(idle, may_spin)) {
      sleep(&own, idle, wakeups);
    }
  }
}

bool Poller::pause(Clock::duration idle, bool may_spin) const {
  if (may_spin && !shares_cpu() && idle < spin_time) {
    relax();
    return true;
  }
  // Even a rank that should stay awake sleeps once yielding loses it whole time slices.
  return (idle < yield_time || !may_sleep_) && try_yield();
}

/// `own` is null on the progress thread.
void Poller::sleep(Group* own, Clock::duration idle, Wakeups& wakeups) {
  const bool is_shared = own == nullptr || on_idle_ || own->waiters_ > 1;
  wakeups.reset(doorbell_.rings(),
                std::clamp(idle / 4, shortest_sleep, is_shared ? longest_shared_sleep : longest_sleep));
  if (own != nullptr) {
    const Group::Lock lock = own->lock_.take();
    if (own->advance(&wakeups) == Clock::duration{}) return;
  }
  if (advance_groups(&wakeups) != Clock::duration{}) wakeups.sleep(doorbell_);
}

/// The progress thread always sleeps in the end, since the application may need its CPU.
ProgressThread::Found Poller::work_in_background() {
  const Clock::duration idle = advance_groups(nullptr);
  if (!has_groups()) return ProgressThread::Found::nothing;
  if (idle == no_group) return ProgressThread::Found::attended_calls;
  if (idle >= yield_time || !try_yield()) sleep(nullptr, idle, thread_wakeups_);
  return ProgressThread::Found::work;
}

}  // namespace tutti::runtime
