// Exits or forks while the JIT's thread is at work: sudden_exit main|thread|fork|signal MILLISECONDS
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <tutti/tutti.hpp>

namespace {

/// It is never freed, as in an MPI program that skips MPI_Finalize.
tutti::Communicator* world;

void give_the_jit_work() {
  world = new tutti::Communicator(tutti::Communicator::from_launcher());
  for (std::size_t count = 1; count <= 100; ++count) {
    const std::vector<float> input(count);
    std::vector<float> output(count);
    for (int round = 0; round < 2; ++round) world->allreduce(input, output);
  }
}

/// On the communicator that it has inherited, and on one of its own.
bool child_can_compile() {
  alarm(60);
  std::vector<double> values(7);
  tutti::Communicator own(tutti::Exchange{});
  return world->prepare().allreduce(values).engine == tutti::Engine::jit &&
         own.prepare().bcast(values, 0).engine == tutti::Engine::jit;
}

[[noreturn]] void prepare_until_signal(int milliseconds) {
  static tutti::Communicator alone(tutti::Exchange{});
  std::signal(SIGALRM, [](int) { std::exit(0); });
  ualarm(1 + 3000 * milliseconds, 0);
  for (std::vector<float> input, output;; output.resize(input.size())) {
    alone.prepare().allreduce(input, output);
    input.push_back(1);
  }
}

void call_at_exit() {
  for (int round = 0; round < 3; ++round) world->barrier();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string_view how = argv[1];
  const auto work = [&] {
    give_the_jit_work();
    std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(argv[2])));
  };
  if (how == "signal") prepare_until_signal(std::stoi(argv[2]));
  if (how == "thread") {
    std::thread([&] {
      work();
      std::exit(0);
    }).join();
  }
  work();
  if (how == "fork") {
    const pid_t child = fork();
    if (child == 0) std::exit(child_can_compile() ? 0 : 1);
    int status = 1;
    return waitpid(child, &status, 0) == child && status == 0 ? 0 : 1;
  }
  return std::atexit(call_at_exit);
}
