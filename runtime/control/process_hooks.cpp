#include "runtime/control/process_hooks.hpp"

#include <pthread.h>

#include "runtime/base/exiting.hpp"
#include "runtime/control/control.hpp"

namespace tutti::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::set<Control*> controls;
};

/// Never destroyed, since a static communicator may outlive any other static. Asking for it allocates
/// nothing.
Registry& registry() {
  alignas(Registry) static std::array<std::byte, sizeof(Registry)> room;
  static auto* const instance = new (room.data()) Registry;
  return *instance;
}

}  // namespace

void ProcessHooks::add(Control& control) {
  [[maybe_unused]] static const bool installed = pthread_atfork(before_fork, after_fork, in_child) == 0;
  watch_for_exit();
  const std::lock_guard lock(registry().mutex);
  registry().controls.insert(&control);
}

void ProcessHooks::remove(Control& control) {
  const std::lock_guard lock(registry().mutex);
  registry().controls.erase(&control);
}

void ProcessHooks::at_exit() {
  const std::unique_lock lock = try_briefly_to_lock(registry().mutex);
  if (!lock) return;
  const Clock::time_point now = Clock::now();
  for (Control* control : registry().controls) control->begin_to_end();
  for (Control* control : registry().controls) control->finish_ending(now);
}

void ProcessHooks::before_fork() {
  registry().mutex.lock();
  for (Control* control : registry().controls) control->mutex_.lock();
}

void ProcessHooks::after_fork() {
  for (Control* control : registry().controls) control->mutex_.unlock();
  registry().mutex.unlock();
}

void ProcessHooks::in_child() {
  for (Control* control : registry().controls) {
    control->switchboard_.abandon();
    control->in_forked_child_ = true;
    control->mutex_.unlock();
  }
  registry().controls.clear();
  registry().mutex.unlock();
}

}  // namespace tutti::runtime
