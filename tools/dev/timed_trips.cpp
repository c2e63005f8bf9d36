// The ranks of count-trips. Usage: timed_trips DELAY_MS BYTES...
//
// A figure is the time of a call, in a run of calls on the same buffers, divided by the link's one-way delay.
// A bcast's root changes at each call, so that no rank can run ahead. Bytes are those of one row.
#include <fmt/core.h>

#include <array>
#include <chrono>
#include <tutti/tutti.hpp>

namespace {

using tutti::Kind;

enum class Memory : std::uint8_t { ordinary, stable, persistent };

constexpr int warm_up_calls = 4;
constexpr int timed_calls = 8;

double seconds_per_call(tutti::Communicator& world, Kind kind, std::size_t count, Memory memory) {
  const std::size_t rows = kind == Kind::alltoall ? 2 : 1;
  std::vector<int> input(rows * count);
  std::vector<int> output(rows * count);
  std::array<tutti::Registration, 2> registrations;
  if (memory == Memory::stable) registrations = {tutti::Registration(input), tutti::Registration(output)};
  std::array<tutti::Call, 2> calls;
  std::array<tutti::Persistent, 2> persistent;
  for (const int root : {0, 1}) {
    calls[root] = {kind, tutti::Type::i32, tutti::Op::sum, root, input.data(), output.data(), count};
    if (memory == Memory::persistent) persistent[root] = world.persistent(calls[root]);
  }

  std::chrono::steady_clock::time_point start;
  for (int turn = 0; turn < warm_up_calls + timed_calls; ++turn) {
    if (turn == warm_up_calls) start = std::chrono::steady_clock::now();
    const int root = turn % 2;
    input.back() = output.back() = turn + world.rank();
    memory == Memory::persistent ? persistent[root].run() : world.run(calls[root]);
    const int expected = kind == Kind::allreduce ? 2 * turn + 1
                         : kind == Kind::bcast   ? turn + root
                                                 : turn + 1;
    // Rank 0's last element of an alltoall comes from a place that is not filled.
    if (output.back() != expected && !(kind == Kind::alltoall && world.rank() == 0))
      throw std::runtime_error(fmt::format("a {} of {} elements is wrong", tutti::name_of(kind), count));
  }
  std::array seconds{std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
  world.allreduce(seconds);
  return seconds[0] / world.size() / timed_calls;
}

}  // namespace

int main(int argc, char** argv) try {
  auto world = tutti::Communicator::from_launcher();
  if (argc < 3 || world.size() != 2) throw std::runtime_error("this is for tools/dev/count-trips to run");
  const double delay = std::stod(argv[1]) / 1000;
  if (world.rank() == 0) fmt::print("call          bytes  ordinary  stable  persistent\n");
  for (const Kind kind : {Kind::allreduce, Kind::bcast, Kind::alltoall}) {
    for (const char* bytes : std::span{argv, static_cast<std::size_t>(argc)}.subspan(2)) {
      const std::size_t count = std::max<std::size_t>(std::stoull(bytes) / sizeof(int), 1);
      const double ordinary = seconds_per_call(world, kind, count, Memory::ordinary) / delay;
      const double stable = seconds_per_call(world, kind, count, Memory::stable) / delay;
      const double persistent = seconds_per_call(world, kind, count, Memory::persistent) / delay;
      if (world.rank() != 0) continue;
      fmt::print("{:<10} {:>8} {:>9.2f} {:>7.2f} {:>11.2f}\n", tutti::name_of(kind), bytes, ordinary, stable,
                 persistent);
      std::fflush(stdout);
    }
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
