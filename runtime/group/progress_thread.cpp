#include "runtime/group/progress_thread.hpp"

#include <sched.h>

#include "runtime/base/system.hpp"

namespace tutti::runtime {
namespace {

/// A look costs a timer and two context switches, up to 40 µs in a virtual machine, on a CPU that the
/// application may be using.
constexpr std::chrono::milliseconds time_between_looks{4};
/// An application that starts this many calls between two looks is finishing them itself, so the next look
/// can wait longer.
constexpr std::uint32_t many_calls = 32;
constexpr std::chrono::milliseconds time_between_looks_after_many_calls{16};
/// Calls that are further apart than this many looks can bear the cost of waking the thread.
constexpr int looks_before_resting = 5;

}  // namespace

ProgressThread::~ProgressThread() {
  if (!thread_.joinable()) return;
  if (getpid() != own_process_) {
    // A forked child has no such thread to join, and a condition that it waits on could never be destroyed.
    new (&thread_) std::thread;
    new (&wake_) std::condition_variable;
    return;
  }
  is_stopping_ = true;
  ask(Urgency::now);
  thread_.join();
}

/// The thread sets `is_resting_` before it reads `asks_`, and this does the reverse, so one of the two
/// sees the other.
void ProgressThread::ask(Urgency urgency) {
  ++asks_;
  if (urgency == Urgency::soon && !is_resting_) return;
  {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) thread_ = start_thread("tutti-progress", [this] { serve(); });
    was_woken_ = true;
    is_resting_ = false;
  }
  wake_.notify_one();
}

void ProgressThread::serve() {
  // Being woken must not take the CPU from the thread that has just started a call.
  const sched_param no_priority{};
  sched_setscheduler(0, SCHED_BATCH, &no_priority);
  for (int vain_looks = 0; !is_stopping_;) {
    const std::uint32_t asks = asks_.exchange(0);
    const Found found = work_();
    vain_looks = asks != 0 || found != Found::nothing ? 0 : vain_looks + 1;
    if (found == Found::work) continue;

    std::unique_lock lock(mutex_);
    is_resting_ = vain_looks >= looks_before_resting;
    if (is_resting_ && asks_ == 0) {
      wake_.wait(lock, [this] { return was_woken_; });
    } else {
      const auto pause = asks < many_calls ? time_between_looks : time_between_looks_after_many_calls;
      wake_.wait_for(lock, pause, [this] { return was_woken_; });
    }
    was_woken_ = false;
  }
}

}  // namespace tutti::runtime
