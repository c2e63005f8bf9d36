#include "tools/command/cli/job_options.hpp"

#include <fmt/core.h>

#include "runtime/bootstrap/launcher.hpp"
#include "runtime/jit/jit.hpp"
#include "tools/command/cli/call_options.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/launch/local_job.hpp"

namespace tutti::cli {
namespace {

/// Empty if it is unknown.
std::string part_of(const std::vector<int>& level, int rank) {
  return level.empty() || level[rank] == compiler::unknown_place ? "" : std::to_string(level[rank]);
}

}  // namespace

void JobOptions::declare(ArgumentList& arguments) {
  arguments.text(
      "-n,--ranks", ranks_,
      "Start this many local ranks; by default 2 or those of the placement, and none under a launcher");
  placement_.declare(arguments, "all on one host");
  arguments.text("--transport", transport_, "shm, verbs or tcp; by default the best for each link");
  arguments.text("--engine", engine_,
                 "jit, interpreter, offload or prefer-offload; by default the JIT, if there is one");
}

void JobOptions::parse() {
  if (!runtime::under_launcher() || !ranks_.empty()) {
    local_ranks_ =
        static_cast<int>(parse_integer("-n", placement_.ranks_or(ranks_, "2"), 1, launch::max_local_ranks));
    local_group_ = placement_.place(local_ranks_);
  } else if (placement_.given()) {
    throw UsageError(
        "--hosts needs -n, as do --ranks-per-host and --machine; under a launcher, the hosts are the real "
        "ones");
  }
  if (!transport_.empty()) parse_transport(transport_);
  if (!engine_.empty())
    parse_choice("--engine", engine_, {"jit", "interpreter", "offload", "prefer-offload"});
  // Each rank would find these faults too, and each would report them.
  runtime::Settings settings = runtime::Settings::from_environment();
  if (!engine_.empty()) settings.set("TUTTI_ENGINE", engine_);
  if (settings.allows_compiled_code() && settings.text_of("TUTTI_ENGINE") == "jit")
    runtime::require_jit(settings);
}

compiler::Case JobOptions::described_group() const {
  compiler::Case group = placement_.place(
      static_cast<int>(parse_integer("-n", placement_.ranks_or(ranks_, "2"), 1, max_group_size)));
  group.hosts.resize(group.size);
  return group;
}

Context::Options JobOptions::context_options(int local_rank) const {
  std::map<std::string, std::string> settings;
  if (!transport_.empty()) settings["TUTTI_TRANSPORT"] = transport_;
  if (!engine_.empty()) settings["TUTTI_ENGINE"] = engine_;
  if (!local_group_.hosts.empty()) {
    const compiler::Levels& levels = local_group_.levels;
    settings["TUTTI_HOST"] = part_of(local_group_.hosts, local_rank);
    settings["TUTTI_SWITCH"] = part_of(levels.switches, local_rank);
    settings["TUTTI_PLACE"] =
        fmt::format("{}.{}.{}", part_of(levels.sockets, local_rank), part_of(levels.numa_nodes, local_rank),
                    part_of(levels.caches, local_rank));
  }
  return {.settings = std::move(settings)};
}

}  // namespace tutti::cli
