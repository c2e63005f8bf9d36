#include "tools/command/cli/job_options.hpp"

#include <fmt/core.h>

#include "runtime/bootstrap/launcher.hpp"
#include "tools/command/cli/call_options.hpp"
#include "tools/command/cli/values.hpp"
#include "tools/command/launch/local_job.hpp"

namespace tutti::cli {

void JobOptions::declare(Arguments& arguments) {
  arguments.text("-n,--ranks", ranks_,
                 "Start this many local ranks; by default 2 or those of --hosts, and none under a launcher");
  arguments.text("--transport", transport_, "shm, verbs or tcp; by default the best for each link");
  arguments.text("--engine", engine_, "jit or interpreter; by default the JIT, if there is one");
}

void JobOptions::parse(const std::string& hosts) {
  if (!runtime::under_launcher() || !ranks_.empty())
    local_ranks_ = static_cast<int>(
        parse_integer("-n", ranks_or_default(ranks_, hosts, "2"), 1, launch::max_local_ranks));
  if (local_ranks_ == 0 && !hosts.empty())
    throw UsageError("--hosts needs -n; under a launcher, the hosts are the real ones");
  hosts_ = parse_hosts(hosts, local_ranks_);
  if (!transport_.empty()) parse_transport(transport_);
  if (!engine_.empty()) parse_choice("--engine", engine_, {"jit", "interpreter"});
  settings_ = runtime::Settings::from_environment();
  if (!transport_.empty()) settings_.set("TUTTI_TRANSPORT", transport_);
  if (!engine_.empty()) settings_.set("TUTTI_ENGINE", engine_);
}

runtime::Settings JobOptions::settings_of(int local_rank) const {
  runtime::Settings settings = settings_;
  if (!hosts_.empty()) settings.set("TUTTI_HOST", std::to_string(hosts_[local_rank]));
  return settings;
}

compiler::Engine JobOptions::choose_engine() const {
  if (!settings_.allows_compiled_code()) return compiler::Engine::interpreter;
  try {
    runtime::require_jit(settings_);
  } catch (const Error& error) {
    if (settings_.text_of("TUTTI_ENGINE") == "jit") throw;
    settings_.log(runtime::LogLevel::warn, fmt::format("{}; using the interpreter", error.what()));
    return compiler::Engine::interpreter;
  }
  return compiler::Engine::jit;
}

}  // namespace tutti::cli
