#include "runtime/bindings/mpi/bootstrap.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// This many are taken whatever the estimate of their load, which is far too high for a large group.
constexpr std::int64_t assured_communicators = 8;
/// Bounds the memory of links and plans.
constexpr std::int64_t most_communicators = 1024;

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// MPICH's own wait never yields, which costs a time slice for each message when ranks outnumber cores.
void wait_politely(MPI_Request& request) {
  for (int done = 0;; sched_yield()) {
    check(PMPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
  }
}

/// A peer may be unable to join a collective until this rank has taken its message. Testing a request that is
/// not complete drives both libraries, and a generalized one needs no communicator and no lock.
void drive_progress() {
  const auto query = [](void*, MPI_Status*) { return int{MPI_SUCCESS}; };
  const auto release = [](void*) { return int{MPI_SUCCESS}; };
  const auto cancel = [](void*, int) { return int{MPI_SUCCESS}; };
  MPI_Request request = MPI_REQUEST_NULL;
  int done = 0;
  check(PMPI_Grequest_start(query, release, cancel, nullptr, &request));
  check(PMPI_Test(&request, &done, MPI_STATUS_IGNORE));
  check(PMPI_Grequest_complete(request));
  check(PMPI_Request_free(&request));
}

/// If one member sees a process from another job, so does every member.
bool is_within_job(MPI_Comm comm, int size) {
  int relation = 0;
  check(PMPI_Comm_compare(comm, MPI_COMM_WORLD, &relation));
  if (relation != MPI_UNEQUAL) return true;
  std::array<MPI_Group, 3> groups{};
  auto& [members, world, common] = groups;
  int common_size = 0;
  check(PMPI_Comm_group(comm, &members));
  check(PMPI_Comm_group(MPI_COMM_WORLD, &world));
  check(PMPI_Group_intersection(members, world, &common));
  check(PMPI_Group_size(common, &common_size));
  for (MPI_Group& group : groups) PMPI_Group_free(&group);
  return common_size == size;
}

std::int64_t mapping_limit() {
  long limit = 65530;
  if (std::FILE* file = std::fopen("/proc/sys/vm/max_map_count", "re")) {
    std::array<char, 32> text{};
    if (std::fgets(text.data(), text.size(), file) != nullptr) limit = std::strtol(text.data(), nullptr, 10);
    std::fclose(file);
  }
  return limit;
}

std::int64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX));
}

/// Equal on ranks whose link is in shared memory, and so holds no descriptor.
int place_of_rank() {
  const std::string_view transports = setting("TUTTI_TRANSPORT");
  if (!transports.empty() && !transports.starts_with("shm")) return getpid();
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return static_cast<int>(std::hash<std::string>{}(host.data() + std::string{setting("TUTTI_HOST")}) >> 33);
}

}  // namespace

Admission admit(MPI_Comm comm, const Load& held) {
  int is_inter = 0;
  int size = 0;
  check(PMPI_Comm_test_inter(comm, &is_inter));
  check(PMPI_Comm_size(comm, &size));
  if (is_inter != 0) return {reasons::intercommunicator};
  if (!is_within_job(comm, size)) return {reasons::outside_job};

  // A quarter of the mappings and half of the descriptors; the rest is the application's.
  static const std::int64_t most_mappings = mapping_limit() / 4;
  static const int place = place_of_rank();
  Load load{.communicators = 1, .mappings = size + 1, .descriptors = size - 1};
  const bool assured = held.communicators < assured_communicators;
  std::array<int, 5> facts{
      held.communicators >= most_communicators, !assured && held.mappings + load.mappings > most_mappings,
      !assured && held.descriptors + load.descriptors > descriptor_limit() / 2, place, -place};
  MPI_Request request = MPI_REQUEST_NULL;
  check(PMPI_Iallreduce(MPI_IN_PLACE, facts.data(), facts.size(), MPI_INT, MPI_MAX, comm, &request));
  wait_politely(request);

  const auto [too_many, short_of_mappings, short_of_descriptors, highest_place, minus_lowest_place] = facts;
  if (highest_place == -minus_lowest_place) load.descriptors = 0;
  if (too_many != 0) return {reasons::too_many_communicators};
  if (short_of_mappings != 0) return {reasons::too_many_mappings};
  if (short_of_descriptors != 0 && load.descriptors != 0) return {reasons::too_many_descriptors};
  return {.load = load};
}

Context make_context() {
  Context::Options options{.on_idle = drive_progress};
  for (const char* name : {"TUTTI_TIMEOUT", "TUTTI_STALL_WARNING"}) {
    if (setting(name).empty()) options.settings[name] = "0";
  }
  return Context{std::move(options)};
}

Communicator make_communicator(MPI_Comm comm, const Context& context) {
  Exchange exchange{.allgather = [comm](const void* mine, void* all, std::size_t bytes) {
    MPI_Request request = MPI_REQUEST_NULL;
    check(PMPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, comm, &request));
    wait_politely(request);
  }};
  check(PMPI_Comm_rank(comm, &exchange.rank));
  check(PMPI_Comm_size(comm, &exchange.size));
  return Communicator{exchange, context};
}

}  // namespace tutti::mpi
