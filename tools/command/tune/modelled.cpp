#include "tools/command/tune/modelled.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <string>
#include <tutti/error.hpp>
#include <variant>

#include "compiler/cost/survey.hpp"
#include "compiler/cost/traffic.hpp"
#include "dsl/diagnostic.hpp"
#include "runtime/select/select.hpp"
#include "tools/command/tune/winners.hpp"

namespace tutti::tune {
namespace {

/// A reduction is modelled on floats, as it is timed.
constexpr std::uint64_t reduced_element_bytes = 4;

struct Candidate {
  std::string word;
  api::SharedAlgorithm algorithm;
  bool is_uniform = false;
  std::vector<double> nanoseconds;  ///< For each size. Empty if it could not be modelled.

  [[nodiscard]] std::string name() const {
    const char* gap = algorithm->parameter_text.empty() ? "" : " ";
    return fmt::format("{}{}{}", algorithm->name, gap, algorithm->parameter_text);
  }
  [[nodiscard]] api::Rule rule() const {
    return {.schedule = word, .recipe = {algorithm->definition, algorithm->parameters}};
  }
};

api::Placement placement_on(const compiler::Case& machine) {
  const bool spans_hosts = compiler::HostNumbers(machine.hosts).sizes.size() > 1;
  return {.size = machine.size,
          .hosts = spans_hosts ? machine.hosts : std::vector<int>{},
          .find_levels = [levels = machine.levels] { return levels; }};
}

class Ranking {
 public:
  Ranking(const Simulation& simulation, dsl::Kind kind)
      : simulation_(simulation),
        kind_(kind),
        placement_(placement_on(simulation.machine)),
        sizes_(dsl::traits(kind).output == dsl::Rows::none ? std::vector<std::uint64_t>{0}
                                                           : simulation.sizes) {}

  /// A value that tune only guessed may be one that the schedule's author never meant, so its fault is no
  /// error.
  void enter(const Entry& entry, const compiler::Parameters& parameters, const Values& values) {
    const bool is_guess =
        std::ranges::any_of(parameters, [&](const auto& given) { return !values.contains(given.first); });
    const Candidate candidate{entry.word, api::make_algorithm(entry.definition, parameters)};
    try {
      const auto proof = api::proof_of(*candidate.algorithm, placement_, 0);
      if (!proof->refusal) {
        find_or_model(candidate);
      } else if (!is_guess && (entry.is_users || !parameters.empty())) {
        pass_over(candidate, *proof->refusal);
      }
    } catch (const Error& error) {
      if (!is_guess) throw;
      pass_over(candidate, error.what());
    }
  }

  api::Rules rules() {
    // The built-in choices come first, since the choice for one size may be the best for another.
    std::vector<const Candidate*> incumbents;
    for (const std::uint64_t bytes : sizes_) {
      const auto chosen = api::Selector().select({.kind = kind_, .bytes = bytes}, placement_).algorithm;
      incumbents.push_back(&find_or_model({std::string{chosen->name}, chosen}));
    }
    api::Rules winners;
    api::Rules uniform_winners;
    bool needs_uniform = false;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const Candidate& winner = fastest(i, *incumbents[i], false);
      report(i, winner, *incumbents[i]);
      winners.push_back(winner.rule());
      uniform_winners.push_back(fastest(i, *incumbents[i], true).rule());
      if (kind_ != dsl::Kind::allreduce || winner.is_uniform) continue;
      needs_uniform = true;
      fmt::print("# {} is not uniform, so floating-point calls get the best schedule that is\n",
                 winner.name());
    }
    api::Rules rules = rules_from_winners(winners, sizes_, condition());
    if (!needs_uniform) return rules;
    for (const api::Rule& rule : rules_from_winners(uniform_winners, sizes_, condition()))
      rules.push_back(rule);
    return rules;
  }

 private:
  static void pass_over(const Candidate& candidate, std::string_view why) {
    fmt::print(stderr, "passing over {}: {}\n", candidate.name(), why);
  }

  [[nodiscard]] api::Condition condition() const {
    const api::GroupFacts group(placement_);
    return {.size = {group.size, group.size},
            .hosts = {group.hosts, group.hosts},
            .ranks_per_host = {group.ranks_per_host, group.ranks_per_host}};
  }

  const Candidate& find_or_model(Candidate candidate) {
    const api::Algorithm& algorithm = *candidate.algorithm;
    for (const Candidate& known : candidates_) {
      if (known.algorithm->identity == algorithm.identity) return known;
    }
    candidate.is_uniform = api::proof_of(algorithm, placement_, 0)->properties.uniform;
    try {
      candidate.nanoseconds = predictions(algorithm);
    } catch (const dsl::Error& error) {
      if (error.diagnostic().code != dsl::Code::limit) throw;
      pass_over(candidate, "the group is too large to model it");
    }
    return candidates_.emplace_back(std::move(candidate));
  }

  [[nodiscard]] std::vector<double> predictions(const api::Algorithm& algorithm) const {
    const auto outcome = compiler::survey(algorithm.definition, api::case_of(algorithm, placement_, 0),
                                          compiler::Proving::done);
    const compiler::Outline& outline = std::get<compiler::Survey>(outcome).outline;
    const std::uint64_t unit = dsl::traits(kind_).reduces ? reduced_element_bytes : 1;
    std::vector<double> times;
    times.reserve(sizes_.size());
    for (const std::uint64_t bytes : sizes_) {
      const compiler::Ruler ruler{outline.pieces(), (bytes + unit - 1) / unit, unit};
      times.push_back(predict(outline, ruler, simulation_.model, simulation_.machine.hosts));
    }
    return times;
  }

  /// The built-in choice stays if it could not be modelled, since nothing is then known to beat it.
  [[nodiscard]] const Candidate& fastest(std::size_t size, const Candidate& incumbent,
                                         bool must_be_uniform) const {
    const Candidate* best = &incumbent;
    if (best->nanoseconds.empty()) return *best;
    for (const Candidate& other : candidates_) {
      if (other.nanoseconds.empty() || (must_be_uniform && !other.is_uniform)) continue;
      if (other.nanoseconds[size] < best->nanoseconds[size]) best = &other;
    }
    return best->nanoseconds[size] * margin <= incumbent.nanoseconds[size] ? *best : incumbent;
  }

  void report(std::size_t size, const Candidate& winner, const Candidate& incumbent) const {
    fmt::print("{:<15}{:>10}  {:<50}", dsl::traits(kind_).name, sizes_[size], winner.name());
    if (incumbent.nanoseconds.empty()) {
      fmt::print("  stays, as the built-in choice is too large to model\n");
      return;
    }
    const auto speedup = [&](const Candidate& other) {
      return other.nanoseconds[size] == 0 ? 1 : incumbent.nanoseconds[size] / other.nanoseconds[size];
    };
    fmt::print(" {:>5.2f} over {}, {:.2f} us\n", speedup(winner), incumbent.name(),
               incumbent.nanoseconds[size] / 1000);
    for (const Candidate& other : candidates_) {
      if (simulation_.verbose && &other != &winner && !other.nanoseconds.empty())
        fmt::print("{:<29}{:<48} {:>5.2f}\n", "", other.name(), speedup(other));
    }
    std::fflush(stdout);
  }

  const Simulation& simulation_;
  dsl::Kind kind_;
  api::Placement placement_;
  std::vector<std::uint64_t> sizes_;
  std::deque<Candidate> candidates_;
};

}  // namespace

api::Rules choose_by_model(const Simulation& simulation, dsl::Kind kind, const std::vector<Entry>& entries,
                           const Values& values) {
  Ranking ranking(simulation, kind);
  for (const Entry& entry : entries) {
    if (entry.definition.kind != kind) continue;
    for (const compiler::Parameters& parameters : combinations_for(entry, values))
      ranking.enter(entry, parameters, values);
  }
  return ranking.rules();
}

}  // namespace tutti::tune
