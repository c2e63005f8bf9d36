// A mutex for state that some threads poll in a loop while others have a single thing to do.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/base/exiting.hpp"

namespace tutti::runtime {

/// With a plain mutex, a thread that polls would take it again before a blocked thread had woken.
class PollingMutex {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Lock take() {
    Lock lock(mutex_, std::try_to_lock);
    if (lock) return lock;
    ++blocked_threads_;
    lock.lock();
    --blocked_threads_;
    return lock;
  }

  /// For a thread that polls: it fails while another holds the mutex or waits for it.
  Lock try_take() {
    return blocked_threads_.load(std::memory_order_relaxed) != 0 ? Lock{} : Lock{mutex_, std::try_to_lock};
  }

  /// At the process's exit, when this very thread may hold it.
  Lock try_briefly() {
    ++blocked_threads_;
    Lock lock = try_briefly_to_lock(mutex_);
    --blocked_threads_;
    return lock;
  }

 private:
  std::mutex mutex_;
  std::atomic<int> blocked_threads_{0};
};

}  // namespace tutti::runtime
