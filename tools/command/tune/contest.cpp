#include "tools/command/tune/contest.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/select/select.hpp"
#include "tools/command/bench/race.hpp"
#include "tools/command/tune/winners.hpp"

namespace tutti::tune {
namespace {

using api::Rule;
using api::Rules;

/// The parameters of a candidate depend on neither the length nor the group.
api::SharedAlgorithm algorithm_of(const Rule& candidate) { return candidate.recipe.algorithm(0, 1); }

std::string name_of(const Rule& rule) {
  const api::Algorithm& algorithm = *algorithm_of(rule);
  return fmt::format("{}{}{}", algorithm.name, algorithm.parameter_text.empty() ? "" : " ",
                     algorithm.parameter_text);
}

/// The built-in rules' choice, which takes the place of any candidate that does the same.
std::size_t enter_incumbent(Rules& candidates, dsl::Kind kind, std::uint64_t bytes, bench::Team& team) {
  const api::SharedAlgorithm chosen =
      api::Selector().select({.kind = kind, .bytes = bytes}, team.placement()).algorithm;
  const std::uint64_t behaviour = behaviour_of(*chosen, team);
  std::size_t place = 0;
  while (place < candidates.size() && behaviour_of(*algorithm_of(candidates[place]), team) != behaviour)
    ++place;
  const Rule incumbent{.schedule = std::string{chosen->name},
                       .recipe = {chosen->definition, chosen->parameters}};
  if (place == candidates.size()) candidates.push_back(incumbent);
  candidates[place] = incumbent;
  return place;
}

/// Whether floating-point calls may use it.
bool serves_floats(const Rule& candidate, bench::Team& team) {
  return candidate.recipe.kind() != dsl::Kind::allreduce ||
         api::proof_of(*algorithm_of(candidate), team.placement(), 0)->properties.uniform;
}

/// Each candidate's speed over the incumbent's.
std::vector<double> time_candidates(const Contest& contest, const Rules& candidates, std::size_t incumbent,
                                    std::uint64_t bytes, bench::Team& team) {
  bench::TrialSpec spec{.kind = candidates[incumbent].recipe.kind()};
  bench::Contestants contestants;
  for (const Rule& candidate : candidates) {
    if (!serves_floats(candidate, team)) spec.type = Type::i32;
    contestants.push_back(bench::make_contestant(team, algorithm_of(candidate)));
  }
  bench::require_memory(spec.problem(bytes, team.size()), team.ranks_here());
  bench::Trial trial(team, spec, bytes);
  const std::vector<bench::Standing> standings =
      bench::race(team, trial, contestants, std::vector<std::size_t>(contest.rounds, trial.longest_batch()));
  std::vector<double> speedups;
  for (std::size_t i = 0; i < standings.size(); ++i) {
    if (standings[i].wrong != 0)
      throw Error(Cause::schedule, fmt::format("{} gave a wrong result", name_of(candidates[i])));
    speedups.push_back(bench::spread_of_ratios(standings[incumbent].seconds, standings[i].seconds).median);
  }
  return speedups;
}

struct Winners {
  Rule overall;
  Rule for_floats;  ///< The same, unless that is an allreduce that is not uniform.
};

Winners find_winners(const Contest& contest, dsl::Kind kind, Rules candidates, std::uint64_t bytes,
                     bench::Team& team) {
  const std::size_t incumbent = enter_incumbent(candidates, kind, bytes, team);
  const std::vector<double> speedups = candidates.size() == 1
                                           ? std::vector{1.0}
                                           : time_candidates(contest, candidates, incumbent, bytes, team);
  std::size_t best = incumbent;
  std::size_t best_for_floats = incumbent;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (speedups[i] < margin) continue;
    if (speedups[i] > speedups[best]) best = i;
    if (speedups[i] > speedups[best_for_floats] && serves_floats(candidates[i], team)) best_for_floats = i;
  }
  if (team.leads()) {
    fmt::print("{:<15}{:>10}  {:<42}{:>5.2f}  {:>3}\n", dsl::traits(kind).name, bytes,
               name_of(candidates[best]), speedups[best], candidates.size());
    if (best != best_for_floats) {
      fmt::print("# {} is not uniform, so floating-point calls get {}, at {:.2f}\n",
                 name_of(candidates[best]), name_of(candidates[best_for_floats]), speedups[best_for_floats]);
    }
    for (std::size_t i = 0; contest.verbose && i < candidates.size(); ++i) {
      if (i != best) fmt::print("{:<29}{:<40}{:>5.2f}\n", "", name_of(candidates[i]), speedups[i]);
    }
    std::fflush(stdout);
  }
  return {candidates[best], candidates[best_for_floats]};
}

}  // namespace

Rules hold(const Contest& contest, dsl::Kind kind, const Rules& candidates, bench::Team& team) {
  const api::Placement& placement = team.placement();
  const auto ranks = static_cast<std::uint64_t>(placement.size);
  const std::vector<std::uint64_t> sizes =
      dsl::traits(kind).output == dsl::Rows::none ? std::vector<std::uint64_t>{0} : contest.sizes;
  Rules overall;
  Rules for_floats;
  bool differ = false;
  for (const std::uint64_t bytes : sizes) {
    const Winners winners = find_winners(contest, kind, candidates, bytes, team);
    overall.push_back(winners.overall);
    for_floats.push_back(winners.for_floats);
    differ = differ || winners.overall.recipe.identity() != winners.for_floats.recipe.identity();
  }
  const api::Condition group{
      .size = {ranks, ranks}, .one_host = placement.hosts.empty(), .crowded = placement.crowded};
  Rules rules = rules_from_winners(overall, sizes, group);
  if (!differ) return rules;
  // A floating-point call passes over a rule whose schedule is not uniform, and so comes to these.
  for (Rule& rule : rules_from_winners(for_floats, sizes, group)) rules.push_back(std::move(rule));
  return rules;
}

Rules merge(const Rules& fresh, const Rules& old) {
  const auto subject = [](const Rule& rule) {
    api::Condition group = rule.condition;
    group.bytes = {};
    return std::pair{rule.recipe.kind(), group};
  };
  Rules merged = fresh;
  for (const Rule& rule : old) {
    if (std::ranges::find(fresh, subject(rule), subject) == fresh.end()) merged.push_back(rule);
  }
  return merged;
}

}  // namespace tutti::tune
