// Makes calls where a process has little left: in a forked child, and in an exit handler that is older than
// Tutti.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <thread>
#include <tutti/tutti.hpp>

namespace {

tutti::Communicator* world;

int count_ranks(tutti::Communicator& communicator) {
  int count[] = {1};
  communicator.allreduce(count);
  return count[0];
}

/// The others fall asleep, and start to ask what has become of their peers.
int count_ranks_with_one_late() {
  if (world->rank() == 3) std::this_thread::sleep_for(std::chrono::milliseconds(400));
  return count_ranks(*world);
}

void last_call() { std::printf("the last sum is %d\n", count_ranks_with_one_late()); }

/// A group of a parent and its child, which share the default context's variable but must not share the
/// context.
bool pair_with_child() {
  int up[2];
  int down[2];
  if (pipe(up) != 0 || pipe(down) != 0) return false;
  const pid_t child = fork();
  const int rank = child == 0 ? 1 : 0;
  const auto swap = [&](const void* mine, void* all, std::size_t bytes) {
    auto* rows = static_cast<std::byte*>(all);
    std::memcpy(rows + rank * bytes, mine, bytes);
    if (write(rank == 1 ? up[1] : down[1], mine, bytes) < 0 ||
        read(rank == 1 ? down[0] : up[0], rows + (1 - rank) * bytes, bytes) < 0)
      _exit(1);
  };
  int ranks = 0;
  {
    tutti::Communicator pair({rank, 2, swap});
    ranks = count_ranks(pair);
  }
  if (child == 0) _exit(ranks == 2 ? 0 : 1);
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0 && ranks == 2;
}

}  // namespace

int main() {
  if (chdir("/") != 0 || std::atexit(last_call) != 0) return 1;
  world = new tutti::Communicator(tutti::Communicator::from_launcher());
  return pair_with_child() && count_ranks_with_one_late() == 4 ? 0 : 1;
}
