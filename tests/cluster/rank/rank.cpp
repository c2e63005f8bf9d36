// One rank of a job, under whichever launcher started it: makes two groups and checks a call on each.
// Usage: test_rank [mpi-first | mpi-second | die | links]
#include <dlfcn.h>
#include <fmt/format.h>

#include <csignal>

#include "runtime/bootstrap/launcher.hpp"
#include "tests/support/calls.hpp"

namespace {

using namespace tutti;

void* open_mpi_symbol(const char* name) {
  void* library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr) throw std::runtime_error(dlerror());
  return symbol;
}

template <class... Arguments>
void mpi(const char* function, Arguments... arguments) {
  if (reinterpret_cast<int (*)(Arguments...)>(open_mpi_symbol(function))(arguments...) != 0)
    throw std::runtime_error(fmt::format("{} failed", function));
}

void run_group(bool last_rank_dies) {
  Communicator group = Communicator::from_launcher();
  testing::TestCall call(group, testing::schedule("allreduce/ring"), {.count = 1000});
  call.run();
  if (last_rank_dies && group.rank() == group.size() - 1) std::raise(SIGKILL);
  call.run();
  fmt::print("rank {} of {} by {}\n", group.rank(), group.size(), runtime::identify_launcher().name);
}

/// Each rank's host, and this one's transport to each other rank.
void print_links() {
  Communicator group = Communicator::from_launcher();
  for (const std::uint64_t count : {3, 70001})
    testing::TestCall(group, testing::schedule("alltoall/direct"), {.count = count}).run();
  std::string text = fmt::format("rank {} on hosts {}:", group.rank(),
                                 fmt::join(api::Internals::members(group).hosts(), ""));
  for (const auto& [peer, transport] : api::Internals::transports(group))
    text += fmt::format(" {}", runtime::name_of(transport));
  fmt::print("{}\n", text);
}

void run(std::string_view mode) {
  if (mode == "links") return print_links();
  if (mode == "mpi-first") mpi("MPI_Init", nullptr, nullptr);
  run_group(mode == "die");
  if (mode == "mpi-second") mpi("MPI_Init", nullptr, nullptr);
  run_group(false);
  if (!mode.starts_with("mpi")) return;
  mpi("MPI_Barrier", open_mpi_symbol("ompi_mpi_comm_world"));
  mpi("MPI_Finalize");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argc > 1 ? argv[1] : "");
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
