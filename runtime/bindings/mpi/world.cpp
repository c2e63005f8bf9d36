#include "runtime/bindings/mpi/world.hpp"

#include <fmt/format.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/library_progress.hpp"

namespace tutti::mpi {
namespace {

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// What each rank tells the others, so that all leave the same calls to the MPI library.
struct Facts {
  std::uint64_t place = 0;  ///< Equal on ranks whose link is in shared memory.
  std::uint32_t has_other_gpu_runtime = 0;
  std::uint32_t misses_requests = 0;
};

std::uint64_t place_of(int rank) {
  const std::string_view transports = setting("TUTTI_TRANSPORT");
  if (!transports.empty() && !transports.starts_with("shm")) return rank;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return std::hash<std::string>{}(fmt::format("{} {}", host.data(), setting("TUTTI_HOST")));
}

/// ROCm and Level Zero. An MPI library that takes their memory has loaded them by the end of MPI_Init.
bool has_other_gpu_runtime() {
  const auto is_runtime = [](dl_phdr_info* object, std::size_t, void*) -> int {
    const std::string_view file = basename(object->dlpi_name);
    return std::ranges::any_of(std::array{"libamdhip64.", "libhsa-runtime64.", "libze_loader."},
                               [&](const char* name) { return file.starts_with(name); });
  };
  return dl_iterate_phdr(is_runtime, nullptr) != 0;
}

/// Open MPI's blocking call yields where it should, and once a non-blocking collective has been made, each of
/// its later waits polls for those too.
void gather_from_all(const void* mine, void* all, std::size_t bytes) {
#ifdef OPEN_MPI
  check(PMPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD));
#else
  MPI_Request request = MPI_REQUEST_NULL;
  check(PMPI_Iallgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD, &request));
  wait_politely(request);
#endif
}

/// Defaults that make Tutti wait as an MPI library does: for ever, awake, and with started calls advancing.
/// A short program is not made to pay for the JIT.
Context make_context() {
  Context::Options options{.on_idle = drive_library};
  const std::pair<const char*, const char*> defaults[] = {{"TUTTI_TIMEOUT", "0"},
                                                          {"TUTTI_STALL_WARNING", "0"},
                                                          {"TUTTI_SLEEP", "0"},
                                                          {"TUTTI_JIT_DELAY", "5"},
                                                          {"TUTTI_PROGRESS_THREAD", "1"}};
  for (const auto& [name, value] : defaults) {
    if (setting(name).empty()) options.settings[name] = value;
  }
  return Context{std::move(options)};
}

}  // namespace

World& world() {
  static auto* const instance = new World;
  return *instance;
}

void World::start(bool sees_requests) {
  check(PMPI_Comm_rank(MPI_COMM_WORLD, &rank_));
  check(PMPI_Comm_size(MPI_COMM_WORLD, &size_));
  check(PMPI_Comm_group(MPI_COMM_WORLD, &group_));
  check(PMPI_Comm_dup(MPI_COMM_SELF, &self_));
  check(PMPI_Comm_set_errhandler(self_, MPI_ERRORS_RETURN));
  compare_ranks(sees_requests);
  if (refusal_ != nullptr) return;
  try {
    all_.emplace(Exchange{rank_, size_, gather_from_all}, make_context());
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void World::compare_ranks(bool sees_requests) {
  const Facts mine{.place = place_of(rank_),
                   .has_other_gpu_runtime = has_other_gpu_runtime(),
                   .misses_requests = !sees_requests};
  std::vector<Facts> all(size_);
  gather_from_all(&mine, all.data(), sizeof mine);
  for (int rank = 0; rank < size_; ++rank) {
    if (all[rank].has_other_gpu_runtime != 0) refusal_ = reasons::other_gpu_runtime;
    if (all[rank].misses_requests != 0) refusal_of_requests_ = reasons::requests_unseen;
    if (all[rank].place == mine.place) continue;
    is_remote_.resize(size_);
    is_remote_[rank] = true;
  }
}

bool World::has_progress_thread() {
  const std::string_view value = setting("TUTTI_PROGRESS_THREAD");
  return value != "0" && value != "off" && value != "false" && value != "no";
}

void World::end() {
  all_.reset();
  PMPI_Comm_free(&self_);
  PMPI_Group_free(&group_);
}

std::vector<int> World::members_of(MPI_Comm comm) const {
  int size = 0;
  check(PMPI_Comm_size(comm, &size));
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  if (comm == MPI_COMM_WORLD) return ranks;
  std::vector<int> members(size);
  MPI_Group group = MPI_GROUP_NULL;
  check(PMPI_Comm_group(comm, &group));
  check(PMPI_Group_translate_ranks(group, size, ranks.data(), group_, members.data()));
  PMPI_Group_free(&group);
  if (std::ranges::find(members, MPI_UNDEFINED) != members.end()) members.clear();
  return members;
}

std::int64_t World::count_remote(std::span<const int> members) const {
  return shares_memory() ? 0 : std::ranges::count_if(members, [&](int rank) { return is_remote_[rank]; });
}

Communicator World::subgroup(std::span<const int> members, std::uint64_t name) const {
  if (failure_) std::rethrow_exception(failure_);
  return all_->subgroup(members, {reinterpret_cast<const char*>(&name), sizeof name});
}

}  // namespace tutti::mpi
