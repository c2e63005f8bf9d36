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

/// Each candidate's speed over the incumbent's.
std::vector<double> time_candidates(const Contest& contest, const Rules& candidates, std::size_t incumbent,
                                    std::uint64_t bytes, bench::Team& team) {
  bench::TrialSpec spec{.kind = candidates[incumbent].recipe.kind()};
  bench::Contestants contestants;
  for (const Rule& candidate : candidates) {
    if (!serves_floats(*algorithm_of(candidate), team.placement())) spec.type = Type::i32;
    contestants.push_back(bench::make_contestant(team, algorithm_of(candidate)));
  }
  bench::require_memory(spec.problem(bytes, team.size()), team.ranks_here());
  bench::Trial trial(team, spec, bytes);
  const std::vector<bench::Standing> standings =
      bench::race(team, trial, contestants, std::vector<std::size_t>(contest.rounds, trial.longest_batch()));
  std::vector<double> speedups;
  for (std::size_t i = 0; i < standings.size(); ++i) {
    if (standings[i].wrong != 0)
      throw Error(Cause::schedule,
                  fmt::format("{} gave a wrong result", name_of(*algorithm_of(candidates[i]))));
    speedups.push_back(bench::spread_of_ratios(standings[incumbent].seconds, standings[i].seconds).median);
  }
  return speedups;
}

void add_winner(Winners& winners, const Contest& contest, dsl::Kind kind, Rules candidates,
                std::uint64_t bytes, bench::Team& team) {
  const std::size_t incumbent = enter_incumbent(candidates, kind, bytes, team);
  const std::vector<double> speedups = candidates.size() == 1
                                           ? std::vector{1.0}
                                           : time_candidates(contest, candidates, incumbent, bytes, team);
  std::vector<Score> scores;
  scores.reserve(candidates.size());
  for (std::size_t i = 0; i < candidates.size(); ++i)
    scores.push_back(
        {candidates[i], speedups[i], serves_floats(*algorithm_of(candidates[i]), team.placement())});
  const std::size_t best = winners.add(bytes, scores, incumbent);
  if (!team.leads()) return;
  fmt::print("{:<15}{:>10}  {:<42}{:>5.2f}  {:>3}\n{}", dsl::traits(kind).name, bytes,
             name_of(*algorithm_of(candidates[best])), speedups[best], candidates.size(),
             winners.note_on_floats());
  for (std::size_t i = 0; contest.verbose && i < candidates.size(); ++i) {
    if (i != best)
      fmt::print("{:<29}{:<40}{:>5.2f}\n", "", name_of(*algorithm_of(candidates[i])), speedups[i]);
  }
  std::fflush(stdout);
}

}  // namespace

Rules hold(const Contest& contest, dsl::Kind kind, const Rules& candidates, bench::Team& team) {
  const api::Placement& placement = team.placement();
  const auto ranks = static_cast<std::uint64_t>(placement.size);
  const std::vector<std::uint64_t> sizes =
      dsl::traits(kind).output == dsl::Rows::none ? std::vector<std::uint64_t>{0} : contest.sizes;
  Winners winners;
  for (const std::uint64_t bytes : sizes) add_winner(winners, contest, kind, candidates, bytes, team);
  return winners.rules(
      {.size = {ranks, ranks}, .one_host = placement.hosts.empty(), .crowded = placement.crowded});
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
