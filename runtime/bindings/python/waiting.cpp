#include "runtime/bindings/python/waiting.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <algorithm>
#include <tutti/error.hpp>

namespace tutti::python {
namespace {

/// Looking for signals takes the GIL from other threads, and nobody notices that Ctrl-C took this long.
constexpr std::chrono::milliseconds signal_interval{50};

/// A longer gap between two checks means that the process was stopped, which must not bring a time-out
/// nearer.
constexpr std::chrono::milliseconds longest_counted_gap{500};

thread_local Wait* innermost_wait = nullptr;

/// How many forks lie between this process and the one that loaded the module.
int forks = 0;

/// Python runs its handlers on the main thread alone.
bool signal_handler_raised() {
  if (gettid() != getpid()) return false;
  const pybind11::gil_scoped_acquire gil;
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

}  // namespace

void WaitLimits::stop(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!reason_to_stop_) reason_to_stop_ = reason;
}

std::optional<std::string> WaitLimits::reason_to_stop() const {
  const std::lock_guard lock(mutex_);
  return reason_to_stop_;
}

Wait::Wait(const WaitLimits& limits) : limits_(limits), outer_(innermost_wait) {
  if (outer_ != nullptr && is_inside(limits))
    throw Error(Cause::argument, "a signal handler can't use the communicator whose call it has interrupted");
  innermost_wait = this;
}

Wait::~Wait() { innermost_wait = outer_; }

bool Wait::is_inside(const WaitLimits& limits) {
  const Wait* wait = innermost_wait;
  while (wait != nullptr && &wait->limits_ != &limits) wait = wait->outer_;
  return wait != nullptr;
}

void Wait::check() {
  Wait* wait = innermost_wait;
  if (wait == nullptr) return;
  const Clock::time_point now = Clock::now();
  if (!wait->last_check_) wait->signals_due_ = now + signal_interval;
  wait->waited_ += std::min<Clock::duration>(now - wait->last_check_.value_or(now), longest_counted_gap);
  wait->last_check_ = now;
  if (now >= wait->signals_due_) {
    wait->signals_due_ = now + signal_interval;
    if (signal_handler_raised()) throw Error(Cause::argument, "a wait was interrupted by a signal");
  }
  if (const std::optional<std::string> reason = wait->limits_.reason_to_stop())
    throw Error(Cause::argument, *reason);
  if (const Seconds timeout = wait->limits_.timeout(); timeout.count() > 0 && wait->waited_ > timeout)
    throw Error(Cause::timeout,
                fmt::format("a call timed out after {:g} s, the timeout of its group", timeout.count()));
}

Origin::Origin() : forks_(forks) {
  [[maybe_unused]] static const int installed = pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

bool Origin::is_inherited() const { return forks_ != forks; }

void Origin::refuse_if_inherited() const {
  if (is_inherited())
    throw Error(Cause::argument, "a forked child can't use the communicators or contexts of its parent");
}

}  // namespace tutti::python
