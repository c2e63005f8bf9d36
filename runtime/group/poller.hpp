// How threads wait: they spin, then yield, then sleep, and meanwhile advance every group with calls in
// flight.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "runtime/base/doorbell.hpp"
#include "runtime/base/exiting.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/group/progress_thread.hpp"

namespace tutti::runtime {

class Group;
struct Request;

/// Thread-safe.
class Poller {
 public:
  Poller(const Doorbell& doorbell, std::function<void()> on_idle, const Settings& settings);

  /// A group is listed while it has non-blocking calls.
  void add(Group& group);
  void remove(Group& group);
  [[nodiscard]] bool has_groups() const { return has_groups_.load(std::memory_order_relaxed); }

  /// At the process's exit: false if the thread that exits may have been interrupted in here.
  bool is_usable_at_exit() { return try_briefly_to_lock(mutex_).owns_lock(); }

  [[nodiscard]] bool uses_thread() const { return uses_thread_; }
  /// Has the progress thread, if one is used, look at the list.
  void ask_thread(ProgressThread::Urgency urgency) {
    if (uses_thread_) thread_.ask(urgency);
  }

  /// Advances every listed group but `skipped` that no other thread is advancing or waiting on. Returns for
  /// how long the busiest has been idle, or `no_group`. With `wakeups`, first arranges for their links to end
  /// a sleep.
  Clock::duration advance_groups(Wakeups* wakeups, const Group* skipped = nullptr);
  static constexpr Clock::duration no_group = Clock::duration::max();

  /// Advances `own` until the request is no longer pending. The group is locked only for each look, so other
  /// threads may start calls on it meanwhile.
  void wait(Group& own, const Request& request, Wakeups& wakeups);

  /// Lets the application's other library move.
  void call_idle_hook() const;

 private:
  /// Passes a little time without sleeping, or returns false if it is time to sleep.
  [[nodiscard]] bool pause(Clock::duration idle, bool may_spin) const;
  void sleep(Group* own, Clock::duration idle, Wakeups& wakeups);
  ProgressThread::Found work_in_background();

  const Doorbell& doorbell_;
  std::function<void()> on_idle_;
  bool may_sleep_;
  bool uses_thread_;
  std::atomic<bool> has_groups_{false};
  std::mutex mutex_;
  std::vector<Group*> groups_;
  Wakeups thread_wakeups_;
  /// Last, because it uses the rest until it has ended.
  ProgressThread thread_{[this] { return work_in_background(); }};
};

}  // namespace tutti::runtime
