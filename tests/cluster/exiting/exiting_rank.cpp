// One of two ranks. Rank 0 exits in the middle of an activity, and rank 1 prints what it is then told.
// Usage: exiting_rank calling|waiting|testing|churning signal|thread MICROSECONDS
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>
#include <tutti/tutti.hpp>

namespace {

/// Rank 1 takes part only in the last.
[[noreturn]] void keep_busy(tutti::Communicator& world, std::string_view activity) {
  static std::array<int, 100'000> values;
  static tutti::Request request;
  if (activity == "calling") world.allreduce(values);
  if (activity != "churning") request = world.start().allreduce(values);
  if (activity == "waiting") request.wait();
  while (!request.test()) continue;
  for (std::size_t count = 1;; count = count * 7 % 4999 + 1)
    world.split(0)->start().allreduce(std::span{values}.first(count)).wait();
}

void exit_soon(std::string_view way, int microseconds) {
  if (way == "thread") {
    return std::thread([=] {
             usleep(microseconds);
             std::exit(0);
           })
        .detach();
  }
  std::signal(SIGALRM, [](int) { std::exit(0); });
  ualarm(microseconds, 0);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const std::string_view activity = argv[1];
  static tutti::Communicator world = tutti::Communicator::from_launcher();
  std::array processes{getpid()};
  world.bcast(processes, 0);
  world.barrier();
  if (world.rank() == 0) {
    exit_soon(argv[2], std::stoi(argv[3]));
    keep_busy(world, activity);
  }
  if (activity == "churning") keep_busy(world, activity);
  for (int waits = 0; kill(processes[0], 0) == 0; ++waits) {
    if (waits == 3000) return std::puts("the other rank hangs");
    usleep(10'000);
  }
  for (;;) world.barrier();
} catch (const tutti::Error& error) {
  std::printf("error: %s\n", error.what());
}
