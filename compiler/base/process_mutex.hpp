// A mutex for state that a whole process shares, and that a forked child goes on using.
#pragma once

#include <pthread.h>

#include <mutex>
#include <utility>

namespace tutti::compiler {

/// A child has none of its parent's other threads, so it would wait for ever for a plain mutex that one of
/// them held. `fork` therefore waits until it holds all of these. Define them at namespace scope only.
class ProcessMutex {
 public:
  ProcessMutex() noexcept : next_(std::exchange(first, this)) {
    if (next_ == nullptr) pthread_atfork(lock_all, unlock_all, unlock_all);
  }
  ProcessMutex(const ProcessMutex&) = delete;
  ProcessMutex& operator=(const ProcessMutex&) = delete;

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  /// For a thread that holds one nearly all the time, and holds none now: a `fork` that waits goes first.
  static void let_fork_pass() { const std::lock_guard lock(forking); }

 private:
  /// Threads nest them in no fixed order, so this never waits for one while it holds another.
  static void lock_all() {
    forking.lock();
    for (ProcessMutex* busy = first; busy != nullptr;) busy = try_to_lock_all_from(*busy);
  }

  /// Returns one that was busy, and then holds none.
  static ProcessMutex* try_to_lock_all_from(ProcessMutex& awaited) {
    awaited.lock();
    ProcessMutex* busy = first;
    while (busy != nullptr && (busy == &awaited || busy->mutex_.try_lock())) busy = busy->next_;
    if (busy == nullptr) return nullptr;
    for (ProcessMutex* held = first; held != busy; held = held->next_) {
      if (held != &awaited) held->unlock();
    }
    awaited.unlock();
    return busy;
  }

  static void unlock_all() {
    for (ProcessMutex* held = first; held != nullptr; held = held->next_) held->unlock();
    forking.unlock();
  }

  static inline ProcessMutex* first = nullptr;
  static inline std::mutex forking;

  std::mutex mutex_;
  ProcessMutex* next_;
};

}  // namespace tutti::compiler
