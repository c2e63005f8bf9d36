// The worker runs LLVM, whose static objects `exit` destroys, so the worker must have stopped by then. An
// `atexit` handler is not enough: LLVM makes more statics as it goes, and `exit` destroys those that are
// younger than the handler before it runs the handler. Only the destructors of the exiting thread's
// `thread_local` objects come before all of them. So there are three defences:
//
// - When the main thread ends, its `ExitGuard` stops the worker for good.
// - A thread that queued work may be calling `exit` when it ends, and there is no way to ask. Its guard
//   pauses the worker.
// - When any other thread calls `exit`, a handler stops the worker. It is registered once LLVM has compiled
//   something, and so has made the statics that it usually needs.
#include "runtime/call/background.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/base/system.hpp"

namespace tutti::api {
namespace {

/// The process that has started the thread. A forked child has no such thread, and must not wait for it.
std::atomic<pid_t> owner{0};
std::atomic<bool> exiting{false};

void stop_for_good();

class Worker {
 public:
  bool add(const void* subject, std::function<void()> work) {
    // A call never waits for the JIT, and `pause` may be doing so.
    const std::unique_lock thread_lock(thread_mutex_, std::try_to_lock);
    if (!thread_lock || exiting) return false;
    const std::lock_guard lock(queue_mutex_);
    if (!running_) {
      if (thread_.joinable()) thread_.join();
      thread_ = runtime::start_thread("tutti-jit", [this] { serve(); });
      running_ = true;
      paused_ = false;
    }
    if (subject == current_ || std::ranges::count(queue_, subject, &Task::subject) != 0) return false;
    queue_.push_back({subject, std::move(work)});
    return true;
  }

  /// Waits for the work that is under way. The rest stays queued until the next `add`.
  void pause() {
    const std::lock_guard thread_lock(thread_mutex_);
    {
      const std::lock_guard lock(queue_mutex_);
      paused_ = true;
    }
    if (thread_.joinable()) thread_.join();
  }

 private:
  struct Task {
    const void* subject;
    std::function<void()> work;
  };

  /// Empty if the thread is to end.
  std::function<void()> next_work() {
    const std::lock_guard lock(queue_mutex_);
    running_ = !paused_ && !queue_.empty();
    current_ = running_ ? queue_.front().subject : nullptr;
    if (!running_) return {};
    std::function<void()> work = std::move(queue_.front().work);
    queue_.pop_front();
    return work;
  }

  void serve() {
    while (const std::function<void()> work = next_work()) {
      work();
      if (!std::exchange(has_exit_handler_, true)) std::atexit(stop_for_good);
    }
  }

  std::mutex thread_mutex_;  ///< Held to start or join the thread.
  std::thread thread_;
  bool has_exit_handler_ = false;

  std::mutex queue_mutex_;  ///< For all that follows.
  std::deque<Task> queue_;
  const void* current_ = nullptr;
  bool running_ = false;
  bool paused_ = false;
};

/// It is never destroyed, since calls may be made while the process exits.
Worker& worker() {
  static auto* const instance = new Worker;
  return *instance;
}

void pause_worker() {
  if (owner == getpid()) worker().pause();
}

void stop_for_good() {
  exiting = true;
  pause_worker();
}

struct ExitGuard {
  ExitGuard() = default;
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard() {
    const bool is_main_thread = gettid() == getpid();
    is_main_thread ? stop_for_good() : pause_worker();
  }
};

void guard_this_thread() { thread_local const ExitGuard guard; }

/// The thread that loads the library is nearly always the main one, which needs a guard even if only others
/// make calls.
[[gnu::constructor]] void guard_loading_thread() { guard_this_thread(); }

}  // namespace

bool run_in_background(const void* subject, std::function<void()> work) try {
  pid_t first = 0;
  if (!owner.compare_exchange_strong(first, getpid()) && first != getpid()) return false;
  if (exiting) return false;
  guard_this_thread();
  return worker().add(subject, std::move(work));
} catch (const std::exception&) {
  // With no thread or memory to spare, calls stay on the interpreter until the next attempt.
  return false;
}

}  // namespace tutti::api
