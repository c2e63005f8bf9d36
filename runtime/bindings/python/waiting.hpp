// How a Python thread waits in the library: without the GIL, and until a signal, an abort or a time-out.
#pragma once

#include <pybind11/pytypes.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <optional>
#include <string>

namespace tutti::python {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// What ends the waits on one communicator early. Any thread may set either.
class WaitLimits {
 public:
  /// Zero for none.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  [[nodiscard]] Seconds timeout() const { return timeout_; }

  /// The first reason stays.
  void stop(const std::string& reason);
  [[nodiscard]] std::optional<std::string> reason_to_stop() const;

 private:
  std::atomic<Seconds> timeout_{};
  mutable std::mutex mutex_;
  std::optional<std::string> reason_to_stop_;
};

/// Marks this thread as waiting under those limits, for as long as it lasts.
class Wait {
 public:
  explicit Wait(const WaitLimits& limits);
  ~Wait();
  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;

  /// Every context's idle hook. It throws `Error` if this thread's wait must end, which fails the
  /// communicator: only then are the call's buffers free. Where a signal handler has raised an exception,
  /// that is left set for `without_gil` to find.
  static void check();

  /// Whether this is a signal handler that has interrupted a wait under those limits.
  static bool is_inside(const WaitLimits& limits);

 private:
  const WaitLimits& limits_;
  Wait* outer_;
  /// Set at the first check, so that a quick call reads no clock.
  std::optional<Clock::time_point> last_check_;
  Clock::duration waited_{};
  Clock::time_point signals_due_;
};

/// Runs `work`, which must not touch Python, while other threads have the GIL.
template <class Work>
void without_gil(const Work& work) {
  // No destructor takes the GIL back: at exit Python ends a daemon thread that tries, by unwinding its stack.
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  if (PyErr_Occurred() != nullptr) throw pybind11::error_already_set();
  if (failure) std::rethrow_exception(failure);
}

/// Tells a forked child, such as a DataLoader's worker, from the process that made this object. The child has
/// neither the library's threads nor its sockets, so it must leave what it has inherited alone.
class Origin {
 public:
  Origin();
  [[nodiscard]] bool is_inherited() const;
  void refuse_if_inherited() const;

 private:
  int forks_;
};

}  // namespace tutti::python
