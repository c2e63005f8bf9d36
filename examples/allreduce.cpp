#include <cstdio>
#include <tutti/tutti.hpp>
int main() try {  // A first program. Run it with: tutti run -n 4 -- allreduce
  auto world = tutti::Communicator::from_launcher();
  double values[] = {1.0, 1.0 * world.rank()};
  world.allreduce(values, tutti::Op::sum);
  std::printf("rank %d: %g ranks, whose numbers add up to %g\n", world.rank(), values[0], values[1]);
} catch (const tutti::Error& error) {
  return std::fprintf(stderr, "%s\n", error.what()), 1;
}
