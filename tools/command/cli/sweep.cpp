#include "tools/command/cli/sweep.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "compiler/catalog/catalog.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/placements.hpp"
#include "dsl/suggest.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

/// Keeps one line on a terminal up to date, and erases it at the end.
class ProgressLine {
 public:
  explicit ProgressLine(std::string name) : name_(std::move(name)) {}
  ~ProgressLine() {
    if (is_shown_) std::fputs(erase, stderr);
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void update(const compiler::Case& next, std::int64_t done, std::int64_t total) {
    // A large case is announced at once, since the next chance comes only after it.
    const bool is_large = next.size > compiler::largest_default_size && next.size != shown_size_;
    if (!is_terminal_ || (!is_large && Clock::now() < due_)) return;
    fmt::print(stderr, "{}{}: size {} ({} of {}){}", erase, name_, next.size, done + 1, total,
               next.root > 0 ? fmt::format(", root {}", next.root) : "");
    is_shown_ = true;
    shown_size_ = next.size;
    due_ = Clock::now() + interval;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr const char* erase = "\r\x1b[K";
  static constexpr std::chrono::milliseconds interval{200};

  std::string name_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_shown_ = false;
  int shown_size_ = 0;
  Clock::time_point due_ = Clock::now() + interval;
};

bool has_parameter(const dsl::Definition& definition, const std::string& name) {
  return std::any_of(definition.parameters.begin(), definition.parameters.end(),
                     [&](const dsl::ParameterInfo& parameter) { return parameter.name == name; });
}

}  // namespace

void SweepOptions::declare(ArgumentList& arguments) {
  arguments.text("-n,--ranks", ranks_,
                 "Group sizes, such as 1..16,32 (default: 1..33, or that of the placement)");
  arguments.list("--set", settings_, "NAME=VALUE: set a parameter in each schedule that has it");
  placement_.declare(arguments, "a range of placements");
}

compiler::Sweep SweepOptions::parse() const {
  compiler::Sweep sweep{.parameters = parse_parameters(settings_), .machine = placement_.machine()};
  const std::string usual_sizes = fmt::format("1..{}", compiler::largest_default_size);
  sweep.sizes = parse_ranks(placement_.ranks_or(ranks_, usual_sizes), std::numeric_limits<int>::max());
  for (const int size : sweep.sizes) placement_.check_size(size);
  if (!sweep.machine) {
    compiler::Case given = placement_.place(sweep.sizes.front());
    sweep.hosts = std::move(given.hosts);
    sweep.levels = std::move(given.levels);
  }
  return sweep;
}

void refuse_unknown_parameters(const compiler::Parameters& parameters,
                               const std::vector<dsl::Definition>& definitions, std::string_view option) {
  for (const auto& setting : parameters) {
    const auto takes_it = [&](const dsl::Definition& definition) {
      return has_parameter(definition, setting.first);
    };
    if (std::any_of(definitions.begin(), definitions.end(), takes_it)) continue;
    std::vector<std::string> known;
    for (const dsl::Definition& definition : definitions) {
      for (const dsl::ParameterInfo& parameter : definition.parameters) {
        if (std::ranges::count(known, parameter.name) == 0) known.push_back(parameter.name);
      }
    }
    throw UsageError(fmt::format("{}: there is no parameter `{}` ({}){}", option, setting.first,
                                 known.empty() ? "there are none" : "only " + compiler::listed(known),
                                 dsl::did_you_mean(setting.first, known)));
  }
}

compiler::Parameters own_parameters(const dsl::Definition& definition, compiler::Parameters parameters) {
  std::erase_if(parameters, [&](const auto& setting) { return !has_parameter(definition, setting.first); });
  return parameters;
}

compiler::Verdict prove(const dsl::Definition& definition, compiler::Sweep sweep,
                        std::vector<compiler::Case>* tried) {
  sweep.parameters = own_parameters(definition, sweep.parameters);
  ProgressLine line(catalog::full_name(definition));
  try {
    return compiler::verify(definition, sweep,
                            [&](const compiler::Case& next, std::int64_t done, std::int64_t total) {
                              line.update(next, done, total);
                              if (tried != nullptr) tried->push_back(next);
                            });
  } catch (const std::invalid_argument& error) {
    throw UsageError(error.what());
  }
}

std::string why_untried(const compiler::Verdict& verdict) {
  if (!verdict.refusal) return "the file defines nothing";
  const dsl::Remark& refusal = *verdict.refusal;
  if (verdict.refused_placements.empty())
    return fmt::format("{}:{} refuses every size asked for: {}", refusal.file, refusal.line, refusal.message);
  return fmt::format(
      "{}:{} refuses each placement tried ({}) at {} ranks: {}; name one that it takes with "
      "--ranks-per-host, --machine or --hosts",
      refusal.file, refusal.line, compiler::placements_text(verdict.refused_placements),
      compiler::as_ranges(verdict.refused_sizes), refusal.message);
}

}  // namespace tutti::cli
