#include "tools/command/tune/modelled.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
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
  std::vector<double> nanoseconds;  ///< For each size. Empty if it could not be modelled.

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
    std::vector<std::size_t> incumbents;
    for (const std::uint64_t bytes : sizes_) {
      const auto chosen = api::Selector().select({.kind = kind_, .bytes = bytes}, placement_).algorithm;
      incumbents.push_back(find_or_model({std::string{chosen->name}, chosen}));
    }
    Winners winners;
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      const Candidate& incumbent = candidates_[incumbents[i]];
      std::vector<Score> scores;
      scores.reserve(candidates_.size());
      for (const Candidate& candidate : candidates_) {
        scores.push_back({candidate.rule(), speedup(i, candidate, incumbent),
                          serves_floats(*candidate.algorithm, placement_)});
      }
      report(i, candidates_[winners.add(sizes_[i], scores, incumbents[i])], incumbent);
      fmt::print("{}", winners.note_on_floats());
    }
    return winners.rules(condition());
  }

 private:
  static void pass_over(const Candidate& candidate, std::string_view why) {
    fmt::print(stderr, "passing over {}: {}\n", name_of(*candidate.algorithm), why);
  }

  [[nodiscard]] api::Condition condition() const {
    const api::GroupFacts group(placement_);
    return {.size = {group.size, group.size},
            .hosts = {group.hosts, group.hosts},
            .ranks_per_host = {group.ranks_per_host, group.ranks_per_host}};
  }

  /// Returns its place among the candidates.
  std::size_t find_or_model(Candidate candidate) {
    const api::Algorithm& algorithm = *candidate.algorithm;
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      if (candidates_[i].algorithm->identity == algorithm.identity) return i;
    }
    try {
      candidate.nanoseconds = predictions(algorithm);
    } catch (const dsl::Error& error) {
      if (error.diagnostic().code != dsl::Code::limit) throw;
      pass_over(candidate, "the group is too large to model it");
    }
    candidates_.push_back(std::move(candidate));
    return candidates_.size() - 1;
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

  /// 1 unless both could be modelled, since nothing is then known to beat the built-in choice.
  static double speedup(std::size_t size, const Candidate& candidate, const Candidate& incumbent) {
    if (candidate.nanoseconds.empty() || incumbent.nanoseconds.empty() || candidate.nanoseconds[size] == 0)
      return 1;
    return incumbent.nanoseconds[size] / candidate.nanoseconds[size];
  }

  void report(std::size_t size, const Candidate& winner, const Candidate& incumbent) const {
    fmt::print("{:<15}{:>10}  {:<50}", dsl::traits(kind_).name, sizes_[size], name_of(*winner.algorithm));
    if (incumbent.nanoseconds.empty()) {
      fmt::print("  stays, as the built-in choice is too large to model\n");
      return;
    }
    fmt::print(" {:>5.2f} over {}, {:.2f} us\n", speedup(size, winner, incumbent),
               name_of(*incumbent.algorithm), incumbent.nanoseconds[size] / 1000);
    for (const Candidate& other : candidates_) {
      if (simulation_.verbose && &other != &winner && !other.nanoseconds.empty())
        fmt::print("{:<29}{:<48} {:>5.2f}\n", "", name_of(*other.algorithm), speedup(size, other, incumbent));
    }
    std::fflush(stdout);
  }

  const Simulation& simulation_;
  dsl::Kind kind_;
  api::Placement placement_;
  std::vector<std::uint64_t> sizes_;
  std::vector<Candidate> candidates_;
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
