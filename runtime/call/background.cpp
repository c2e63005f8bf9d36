#include "runtime/call/background.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>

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
    const std::unique_lock control(control_, std::try_to_lock);
    if (!control || exiting) return false;
    const std::lock_guard lock(mutex_);
    if (subject == current_ || std::ranges::count(queue_, subject, &Task::subject) != 0) return false;
    if (!running_) {
      if (thread_.joinable()) thread_.join();
      thread_ = runtime::start_thread("tutti-jit", [this] { serve(); });
      running_ = true;
    }
    queue_.push_back({subject, std::move(work)});
    return true;
  }

  void cancel_and_wait() {
    const std::lock_guard control(control_);
    {
      const std::lock_guard lock(mutex_);
      queue_.clear();
    }
    if (thread_.joinable()) thread_.join();
  }

 private:
  struct Task {
    const void* subject;
    std::function<void()> work;
  };

  std::function<void()> next_work() {
    const std::lock_guard lock(mutex_);
    running_ = !queue_.empty();
    current_ = running_ ? queue_.front().subject : nullptr;
    if (!running_) return {};
    std::function<void()> work = std::move(queue_.front().work);
    queue_.pop_front();
    return work;
  }

  void serve() {
    while (const std::function<void()> work = next_work()) {
      work();
      // For an `exit` on a thread with no guard. By now LLVM has made its statics, so this runs before they
      // go.
      if (!std::exchange(has_exit_handler_, true)) std::atexit(stop_for_good);
    }
  }

  std::mutex control_;  ///< Held to start or join the thread.
  std::thread thread_;
  bool has_exit_handler_ = false;
  std::mutex mutex_;
  std::deque<Task> queue_;
  const void* current_ = nullptr;
  bool running_ = false;
};

Worker& worker() {
  static auto* const instance = new Worker;
  return *instance;
}

void stop() {
  if (owner == getpid()) worker().cancel_and_wait();
}

void stop_for_good() {
  exiting = true;
  stop();
}

/// `exit` destroys its thread's `thread_local` objects before it runs any handler or static destructor.
struct Guard {
  Guard() = default;
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() { gettid() == getpid() ? stop_for_good() : stop(); }
};

bool guard_this_thread() {
  thread_local const Guard guard;
  return true;
}

/// The main thread needs a guard even if only others make calls.
[[maybe_unused]] const bool loading_thread_is_guarded = guard_this_thread();

}  // namespace

bool run_in_background(const void* subject, std::function<void()> work) try {
  pid_t first = 0;
  if (!owner.compare_exchange_strong(first, getpid()) && first != getpid()) return false;
  return !exiting && guard_this_thread() && worker().add(subject, std::move(work));
} catch (const std::exception&) {
  // With no thread or memory to spare, calls stay on the interpreter until the next attempt.
  return false;
}

}  // namespace tutti::api
