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

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "compiler/base/process_mutex.hpp"
#include "runtime/base/system.hpp"

namespace tutti::api {
namespace {

using namespace std::chrono_literals;

/// Held for each piece of work, so that a `fork` comes between two, when the worker holds no other lock.
compiler::ProcessMutex working;
/// For the queue, and for starting the thread.
compiler::ProcessMutex queueing;

std::atomic<bool> is_stopped_for_good{false};

void stop_for_good();

/// Zero once the thread has ended.
std::chrono::nanoseconds time_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

class Worker {
 public:
  bool add(const void* subject, std::function<void()> work) {
    const std::lock_guard lock(queueing);
    if (pausers_ != 0 || is_stopped_for_good) return false;
    paused_ = false;
    if (!is_running()) start();
    if (subject == current_ || std::ranges::count(queue_, subject, &Task::subject) != 0) return false;
    queue_.push_back({subject, std::move(work)});
    return true;
  }

  /// Waits for the work that is under way. The rest stays queued until the next `add`. It takes no lock,
  /// since `exit` may come from a signal handler.
  void pause() {
    ++pausers_;
    paused_ = true;
    // A worker that uses no CPU time may be waiting for a lock that this thread held when the signal came.
    std::chrono::nanoseconds worked{};
    for (auto idle = 0ms; is_running() && idle < 2s; std::this_thread::sleep_for(1ms)) {
      const std::chrono::nanoseconds before = std::exchange(worked, time_on(cpu_clock_));
      idle = worked == before ? idle + 1ms : 0ms;
    }
    --pausers_;
  }

 private:
  struct Task {
    const void* subject;
    std::function<void()> work;
  };

  /// A forked child does not have its parent's thread, and starts one of its own.
  [[nodiscard]] bool is_running() const { return running_in_ == getpid(); }

  void start() {
    std::thread thread = runtime::start_thread("tutti-jit", [this] { serve(); });
    clockid_t clock{};
    pthread_getcpuclockid(thread.native_handle(), &clock);
    thread.detach();
    cpu_clock_ = clock;
    current_ = nullptr;
    running_in_ = getpid();
  }

  /// Empty if the thread is to end.
  std::function<void()> next_work() {
    const std::lock_guard lock(queueing);
    if (paused_ || is_stopped_for_good || queue_.empty()) {
      running_in_ = 0;
      return {};
    }
    current_ = queue_.front().subject;
    std::function<void()> work = std::move(queue_.front().work);
    queue_.pop_front();
    return work;
  }

  void serve() {
    for (;;) {
      compiler::ProcessMutex::let_fork_pass();
      const std::lock_guard lock(working);
      const std::function<void()> work = next_work();
      if (!work) return;
      work();
      if (!std::exchange(has_exit_handler_, true)) std::atexit(stop_for_good);
    }
  }

  std::atomic<pid_t> running_in_{0};
  std::atomic<clockid_t> cpu_clock_{};
  std::atomic<bool> paused_{false};
  std::atomic<int> pausers_{0};
  bool has_exit_handler_ = false;
  std::deque<Task> queue_;
  const void* current_ = nullptr;
};

/// Null until there is work. It is never destroyed, since calls may be made while the process exits.
std::atomic<Worker*> the_worker{nullptr};

Worker& worker() {
  const std::lock_guard lock(queueing);
  if (the_worker == nullptr) the_worker = new Worker;
  return *the_worker;
}

void pause_worker() {
  if (Worker* made = the_worker) made->pause();
}

void stop_for_good() {
  is_stopped_for_good = true;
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
  if (is_stopped_for_good) return false;
  guard_this_thread();
  return worker().add(subject, std::move(work));
} catch (const std::exception&) {
  // With no thread or memory to spare, calls stay on the interpreter until the next attempt.
  return false;
}

}  // namespace tutti::api
