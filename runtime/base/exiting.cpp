#include "runtime/base/exiting.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>

namespace tutti::runtime {
namespace {

std::atomic<bool> exit_has_begun{false};
std::atomic<bool> has_exit_handler{false};

std::array<std::atomic<const void*>, 1024> kept_objects;
std::atomic<std::size_t> kept_count{0};

/// `exit` destroys its thread's `thread_local` objects before anything else.
struct MainThreadGuard {
  ~MainThreadGuard() {
    if (gettid() == getpid()) exit_has_begun = true;
  }
};

void guard_if_main_thread() { thread_local const MainThreadGuard guard; }

/// The thread that loads the library is nearly always the main one.
[[gnu::constructor]] void guard_main_thread() { guard_if_main_thread(); }

}  // namespace

bool is_exiting() { return exit_has_begun.load(std::memory_order_relaxed); }

void watch_for_exit() {
  guard_if_main_thread();
  if (!has_exit_handler.exchange(true)) std::atexit([] { exit_has_begun = true; });
}

void keep_to_the_end(const void* object) { kept_objects[kept_count++ % kept_objects.size()] = object; }

std::unique_lock<std::mutex> try_briefly_to_lock(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  for (int tries = 0; !lock && tries < 200 && !lock.try_lock(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  return lock;
}

}  // namespace tutti::runtime
