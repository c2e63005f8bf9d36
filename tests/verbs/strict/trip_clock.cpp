// The clock that counts trips. It needs no real time, so its counts are the same on a machine under any load.
#include <algorithm>

#include "tests/verbs/strict/objects.hpp"

namespace tutti::testing::strict {
namespace {

/// A rank looks for work once more before each sleep, and after its first it also takes arrivals that it had
/// left waiting. So only one that has slept this often has really nothing to do.
constexpr int sleeps_of_an_idle_host = 3;

void pass_trip_if_all_idle(World& world) {
  TripClock& clock = world.clock;
  const auto is_idle = [](const Machine* machine) { return machine->idle_sleeps >= sleeps_of_an_idle_host; };
  if (!clock.running || clock.working.empty() || !std::ranges::all_of(clock.working, is_idle)) return;
  for (const auto& [number, pair] : world.pairs) run_all_due(*pair);
  const auto is_busy = [](const auto& entry) { return !entry.second->sends.empty(); };
  if (!std::ranges::all_of(clock.working, is_idle) || std::ranges::none_of(world.pairs, is_busy)) return;
  ++clock.now;
  for (const auto& [number, pair] : world.pairs) run_all_due(*pair);
}

void stop_working(Machine& machine, std::unique_lock<std::mutex>& lock) {
  TripClock& clock = machine.world->clock;
  const std::uint64_t finished = clock.finished_counts;
  std::erase(clock.working, &machine);
  if (clock.working.empty()) {
    clock.last_count = clock.now - clock.started_at;
    clock.running = false;
    ++clock.now;
    ++clock.finished_counts;
    clock.changed.notify_all();
  }
  clock.changed.wait(lock, [&] { return clock.finished_counts != finished; });
}

}  // namespace

void note_sleep(Machine& machine) {
  ++machine.idle_sleeps;
  pass_trip_if_all_idle(*machine.world);
}

std::uint64_t count_trips(Machine& machine, int hosts, const std::function<void()>& work) {
  World& world = *machine.world;
  TripClock& clock = world.clock;
  std::unique_lock lock(world.mutex);
  machine.idle_sleeps = 0;
  clock.working.push_back(&machine);
  if (std::ssize(clock.working) == hosts) {
    for (const auto& [number, pair] : world.pairs) run_all_due(*pair);
    clock.running = true;
    clock.started_at = clock.now;
    clock.changed.notify_all();
  }
  if (!clock.changed.wait_for(lock, std::chrono::minutes{2}, [&] { return clock.running; }))
    throw std::runtime_error("another host never came to count trips");
  lock.unlock();
  try {
    work();
  } catch (...) {
    lock.lock();
    stop_working(machine, lock);
    throw;
  }
  lock.lock();
  stop_working(machine, lock);
  return clock.last_count;
}

}  // namespace tutti::testing::strict
