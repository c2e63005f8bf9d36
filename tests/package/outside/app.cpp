// Runs two compiled schedules, checks their results, and says what ran them.
#include <array>
#include <cstdio>
#include <fstream>
#include <tutti/tutti.hpp>

#include "app_schedules.hpp"

namespace {

bool is_loaded(const char* library) {
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    if (line.find(library) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

int main() {
  auto world = tutti::Communicator::from_launcher();
  world.use(tutti::compiled::allreduce_mine());
  world.use(tutti::compiled::bcast_knomial());
  std::array value{0};
  bool right = true;
  // Often enough that any other schedule would go to the JIT.
  for (int call = 0; call < 100; ++call) {
    value = {world.rank()};
    world.bcast(value, call % world.size());
    world.allreduce(value);
    right = right && value[0] == call % world.size() * world.size();
  }
  const std::string engine(name_of(world.prepare().allreduce(value).engine));
  if (world.rank() == 0)
    std::printf("engine %s, %s LLVM\n", engine.c_str(), is_loaded("libLLVM") ? "with" : "without");
  return right ? 0 : 1;
}
