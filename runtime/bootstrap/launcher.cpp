#include "runtime/bootstrap/launcher.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdlib>
#include <cstring>

#include "runtime/base/limits.hpp"
#include "runtime/base/text.hpp"
#include "runtime/bootstrap/hub.hpp"
#include "runtime/bootstrap/sources.hpp"

namespace tutti::runtime {
namespace {

/// A launcher is known by any one of its variables.
struct Source {
  const char* name;
  std::array<const char*, 2> variables;
  Launch (*join)(const Settings&);
};

/// Innermost first: torchrun may run under mpirun, and `tutti run` under either.
constexpr Source sources[] = {
    {"tutti run", {"TUTTI_JOB_SOCKET"}, join_local_job},
    {"environment", {"WORLD_SIZE"}, join_rendezvous},
    {"PMIx", {"PMIX_NAMESPACE", "PMIX_RANK"}, join_pmix},
};

/// Launchers that say how large the job is, but offer no exchange that Tutti can use. SLURM_NTASKS is not
/// here, since a batch script has it too.
constexpr std::pair<const char*, const char*> foreign_launchers[] = {
    {"SLURM_STEP_NUM_TASKS", "srun without PMIx"},
    {"PMI_SIZE", "a PMI launcher, such as MPICH's"},
    {"OMPI_COMM_WORLD_SIZE", "mpirun without PMIx"},
    {"MV2_COMM_WORLD_SIZE", "MVAPICH's launcher"},
};

const Source* find_source() {
  for (const Source& source : sources) {
    for (const char* name : source.variables) {
      if (name != nullptr && !variable(name).empty()) return &source;
    }
  }
  return nullptr;
}

std::optional<std::pair<const char*, std::string>> find_foreign_launcher() {
  const auto above = [](const char* name, int least) { return parse_integer(variable(name)) > least; };
  const auto evidence = [](const char* name) { return fmt::format("{}={}", name, variable(name)); };
  for (const auto& [name, launcher] : foreign_launchers) {
    if (above(name, 1)) return {{launcher, evidence(name)}};
  }
  if (above("SLURM_NTASKS", 1) && !variable("SLURM_STEP_ID").empty() &&
      variable("SLURM_STEP_NUM_TASKS").empty())
    return {{foreign_launchers[0].second, evidence("SLURM_NTASKS")}};
  if (above("RANK", 0) && !variable("MASTER_ADDR").empty())
    return {{"a launcher that sets no WORLD_SIZE", evidence("RANK")}};
  return std::nullopt;
}

/// The inode tells the job's socket from whatever a program has since opened under its number.
std::string identity_of(int socket) {
  struct stat status{};
  if (fstat(socket, &status) != 0 && is_passing(errno))
    throw_system_failure("can't look at the job's socket", errno);
  return S_ISSOCK(status.st_mode) ? fmt::format("{}:{}", socket, status.st_ino) : "";
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return std::string{trimmed(value == nullptr ? "" : value)};
}

int integer_variable(const char* name, int least, int most) {
  const std::string text = variable(name);
  const auto value = parse_integer(text);
  if (value && *value >= least && *value <= most) return static_cast<int>(*value);
  throw Error(Cause::argument, fmt::format("{} is {}, but it must be a whole number from {} to {}", name,
                                           text.empty() ? "not set" : "'" + text + "'", least, most));
}

Launch alone() {
  return {{0, 1, [](const void* mine, void* all, std::size_t bytes) { std::memcpy(all, mine, bytes); }}};
}

void export_local_rank(int rank, int size, int socket) {
  if (fcntl(socket, F_SETFD, 0) != 0 || setenv("TUTTI_RANK", std::to_string(rank).c_str(), 1) != 0 ||
      setenv("TUTTI_SIZE", std::to_string(size).c_str(), 1) != 0 ||
      setenv("TUTTI_JOB_SOCKET", identity_of(socket).c_str(), 1) != 0) {
    throw system_failure("can't pass the job on to a rank", errno);
  }
}

Launch join_local_job(const Settings& settings) {
  const int size = integer_variable("TUTTI_SIZE", 1, max_group_size);
  const int rank = integer_variable("TUTTI_RANK", 0, size - 1);
  const std::string identity = variable("TUTTI_JOB_SOCKET");
  const auto socket = static_cast<int>(parse_integer(identity.substr(0, identity.find(':'))).value_or(-1));
  std::string found;
  outlast_shortage(settings, [&] { found = identity_of(socket); });
  if (found != identity) {
    throw Error(Cause::unavailable,
                fmt::format("descriptor {}, which leads to `tutti run`, was closed by a program in between; "
                            "keep it open, or unset TUTTI_JOB_SOCKET to run alone",
                            socket));
  }
  // No copy of the socket is made, so that a rank with no descriptor to spare can still tell the others.
  const auto allgather = [=](const void* mine, void* all, std::size_t bytes) {
    Connection connection{Descriptor{socket}};
    const auto keep_open = [](Connection* borrower) { borrower->take_socket().release(); };
    const std::unique_ptr<Connection, decltype(keep_open)> borrowed(&connection);
    Spoke{connection, "the launcher", size, settings}.allgather(mine, all, bytes);
  };
  return {{rank, size, allgather}};
}

Launcher identify_launcher() {
  if (const Source* source = find_source())
    return {source->name, source->join == join_pmix ? pmix_obstacle() : ""};
  const auto foreign = find_foreign_launcher();
  if (!foreign) return {"none"};
  return {
      foreign->first,
      fmt::format("this process was started by {} ({}), through which Tutti can't find the other ranks; use "
                  "`srun --mpi=pmix` or Open MPI's mpirun, set RANK, WORLD_SIZE, MASTER_ADDR and "
                  "MASTER_PORT, or give the communicator an allgather of your own",
                  foreign->first, foreign->second)};
}

bool under_launcher() { return find_source() != nullptr || find_foreign_launcher(); }

Launch find_launcher(const Settings& settings) {
  // PMIx opens sockets and files of its own, and does not say why it fails.
  if (const Source* source = find_source(); source != nullptr && source->join == join_pmix)
    outlast_shortage(settings, [] { require_spare_descriptors(16, "for PMIx"); });
  const Launcher launcher = identify_launcher();
  if (!launcher.obstacle.empty()) throw Error(Cause::unavailable, launcher.obstacle);
  const Source* source = find_source();
  Launch launch = source != nullptr ? source->join(settings) : alone();
  launch.launcher = launcher.name;
  settings.log(LogLevel::info, source != nullptr
                                   ? fmt::format("rank {} of {}; launcher: {}", launch.bootstrap.rank,
                                                 launch.bootstrap.size, launch.launcher)
                                   : "no launcher started this process, so it is a group of one");
  return launch;
}

}  // namespace tutti::runtime
