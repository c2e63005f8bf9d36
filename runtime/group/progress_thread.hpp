// The thread that advances started calls while the application does other work.
#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace tutti::runtime {

/// It starts when it is first asked for. Waking it takes longer than a short call does, so after each request
/// it keeps looking for work by itself, every few milliseconds, before it rests again.
class ProgressThread {
 public:
  enum class Urgency : std::uint8_t { soon, now };

  /// What one round of work found.
  enum class Found : std::uint8_t {
    work,
    attended_calls,  ///< There are calls, but other threads are advancing them for now.
    nothing,
  };

  explicit ProgressThread(std::function<Found()> work) : work_(std::move(work)) {}
  ~ProgressThread();

  /// Thread-safe. Throws if the thread can't be started.
  void ask(Urgency urgency);

 private:
  void serve();

  std::function<Found()> work_;
  std::atomic<std::uint32_t> asks_{0};  ///< Since its last look.
  std::atomic<bool> is_resting_{true};
  std::atomic<bool> is_stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  bool was_woken_ = false;
  pid_t own_process_ = getpid();
  std::thread thread_;
};

}  // namespace tutti::runtime
