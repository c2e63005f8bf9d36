// Usage: counted_call interpreter|jit|aot, as 8 ranks. Makes the calls whose instructions
// tools/dev/count-instructions counts on rank 0. No message to that rank depends on it, so if it comes last
// it never waits.
#include <cstdio>
#include <thread>
#include <tutti/tutti.hpp>

#include "counted_call_schedules.hpp"

extern "C" [[gnu::noinline]] void counted_call(tutti::Communicator& world, const tutti::Call& call) {
  world.run(call);
}

int main(int argc, char** argv) try {
  constexpr int calls = 20;
  const std::string engine = argc == 2 ? argv[1] : "";
  const tutti::Context context({.settings = {{"TUTTI_ENGINE", engine == "aot" ? "auto" : engine}}});
  auto world = tutti::Communicator::from_launcher(context);
  world.use(engine == "aot" ? tutti::compiled::allreduce_recursive_doubling()
                            : tutti::Schedule::load("allreduce/recursive_doubling"));
  const double one = 1;
  double sum = 0;
  const tutti::Call call{
      .kind = tutti::Kind::allreduce, .type = tutti::Type::f64, .input = &one, .output = &sum, .count = 1};
  world.prepare(call);
  for (int warm_up = 0; warm_up < 3; ++warm_up) world.run(call);
  for (int made = 0; made < calls; ++made) {
    if (world.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds(30));
    counted_call(world, call);
  }
  if (world.rank() == 0) std::printf("%d\n", calls);
  return sum == world.size() && tutti::name_of(world.last_call().engine) == engine ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
