// A lock that is held for a few instructions and taken for each message, which a mutex would slow down.
#pragma once

#include <sched.h>

#include <atomic>

namespace tutti::runtime {

class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) sched_yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

}  // namespace tutti::runtime
