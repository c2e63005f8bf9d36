// Loads an allreduce schedule, compiles it for this very group, and checks what it computes.
//
//   tutti run -n 4 -- jit allreduce/knomial radix=2
//   tutti run -n 5 -- jit examples/star.tutti
#include <algorithm>
#include <iostream>
#include <tutti/tutti.hpp>

namespace {

tutti::Schedule load(const std::string& name, std::span<char*> assignments) {
  tutti::Schedule schedule = tutti::Schedule::load(name);
  if (schedule.kind() != tutti::Kind::allreduce)
    throw std::invalid_argument(schedule.name() + " is no allreduce");
  for (const std::string assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos) throw std::invalid_argument(assignment + " is not PARAMETER=VALUE");
    schedule = schedule.with(assignment.substr(0, equals), assignment.substr(equals + 1));
  }
  return schedule;
}

void run(const tutti::Schedule& schedule) {
  auto world = tutti::Communicator::from_launcher();
  world.use(schedule);

  const std::vector<int> mine(16, world.rank() + 1);
  std::vector<int> sums(mine.size());
  world.prepare().allreduce(mine, sums);  // Verifies, connects and compiles.
  world.allreduce(mine, sums);

  const int expected = world.size() * (world.size() + 1) / 2;
  if (std::ranges::count(sums, expected) != std::ssize(sums)) throw std::runtime_error("wrong sums");
  if (world.rank() != 0) return;
  const tutti::Report report = world.last_call();
  std::cout << report.schedule << ", " << report.proof << ", ran on the " << name_of(report.engine)
            << " over " << report.transports << " and gave " << expected << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: jit SCHEDULE [PARAMETER=VALUE]...\n";
    return 2;
  }
  run(load(argv[1], {argv + 2, argv + argc}));
} catch (const std::exception& error) {
  std::cerr << std::string(error.what()) + '\n';
  return 1;
}
