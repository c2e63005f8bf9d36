// A C++ program as it was written for release 0.1, with schedules that release compiled. It must not change.
#include <array>
#include <cstdio>
#include <numeric>
#include <utility>
#include <vector>

#include "schedules.hpp"

namespace {

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

void sum_in_every_manner(tutti::Communicator& world, std::size_t count) {
  const int size = world.size();
  std::vector<int> input(count);
  std::iota(input.begin(), input.end(), world.rank());
  tutti::Vector<int> output(count);
  const auto check = [&](const char* manner) {
    for (std::size_t i = 0; i < count; ++i) {
      require(std::exchange(output[i], 0) == static_cast<int>(i) * size + size * (size - 1) / 2, manner);
    }
  };
  world.allreduce(input, output, tutti::Op::sum);
  check("a blocking sum is wrong");
  world.start().allreduce(input, output, tutti::Op::sum).wait();
  check("a non-blocking sum is wrong");
  const tutti::Registration registration(input);
  tutti::Persistent sum = world.persistent().allreduce(input, output, tutti::Op::sum);
  for (int round = 0; round < 3; ++round) {
    sum.start();
    sum.wait();
    check("a persistent sum is wrong");
  }
  require(sum.report().schedule == "allreduce/pairs", "another schedule ran");
  require(sum.report().engine != tutti::Engine::aot, "the code of release 0.1 ran");
}

void run() {
  auto world = tutti::Communicator::from_launcher(tutti::Context({.settings = {{"TUTTI_TIMEOUT", "60"}}}));
  world.use(tutti::compiled::allreduce_pairs());
  world.use(tutti::compiled::bcast_knomial());
  for (const std::size_t count : {1, 2, 100, 5000, 100'000}) sum_in_every_manner(world, count);

  std::optional<tutti::Communicator> half = world.split(world.rank() % 2);
  sum_in_every_manner(half.value(), 7);
  tutti::Communicator copy = world.duplicate();
  std::vector<double> block(3000, world.rank() + 0.5);
  copy.bcast(block, 1);
  require(block.front() == 1.5 && block.back() == 1.5, "a bcast is wrong");
  std::array last{world.rank()};
  copy.allreduce(last, tutti::noncommutative([](int, int right) { return right; }));
  require(last[0] == world.size() - 1, "a user's operator is wrong");

  try {
    static_cast<void>(tutti::Schedule::load("allreduce/missing"));
  } catch (const tutti::Error& error) {
    require(error.cause() == tutti::Cause::argument, "an error has another cause");
    std::printf("right over %s\n", std::string{world.last_call().transports}.c_str());
  }
}

}  // namespace

int main() try { run(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
