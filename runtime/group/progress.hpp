// How threads wait: they spin, then yield, then sleep, and meanwhile advance every group with calls in
// flight.
#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/base/doorbell.hpp"

namespace tutti::runtime {

class Group;

/// Tells the CPU that this is a spin loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class Progress {
 public:
  Progress(const Doorbell& doorbell, std::function<void()> on_idle, bool with_thread);
  ~Progress();

  [[nodiscard]] bool has_thread() const { return thread_.joinable(); }

  /// A group is listed while it has non-blocking calls.
  void add(Group& group);
  void remove(Group& group);
  /// Has the progress thread, if there is one, look at the list.
  void notify();

  /// Advances every listed group that no other thread is advancing, and returns for how long the busiest has
  /// been idle. With `wakeups`, first arranges for their links to end a sleep.
  Clock::duration advance_others(const Group* own, Wakeups* wakeups);

  /// Advances `own`, which the calling thread holds, until `finished` says so.
  void wait(Group& own, const std::function<bool()>& finished);

  /// Lets the application's other library move.
  void call_idle_hook() const;

 private:
  void pause(Group* own, Clock::duration idle, const std::function<bool()>& finished);
  void serve();

  const Doorbell& doorbell_;
  std::function<void()> on_idle_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Group*> groups_;
  std::atomic<bool> any_listed_{false};
  std::atomic<bool> stopping_{false};
  bool notified_ = false;
  Wakeups thread_wakeups_;
  pid_t own_process_ = getpid();
  std::thread thread_;
};

}  // namespace tutti::runtime
