#include "tools/command/tune/contest.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/select/select.hpp"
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
      api::Selector().select({.kind = kind, .bytes = bytes}, placement_of(team)).algorithm;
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

/// Each candidate's speed over the incumbent's. Speeds drift, so only times from one round are compared.
std::vector<double> race(const Contest& contest, const Rules& candidates, std::size_t incumbent,
                         std::uint64_t bytes, bench::Team& team) {
  std::deque<bench::Trial> trials;
  for (const Rule& candidate : candidates) {
    const bench::TrialSpec spec{.definition = &algorithm_of(candidate)->definition,
                                .parameters = algorithm_of(candidate)->parameters,
                                .engine = contest.engine};
    bench::require_memory(spec.problem(bytes, team.group().size()),
                          static_cast<int>(candidates.size()) * team.ranks_here());
    bench::Trial& trial = trials.emplace_back(team, spec, bytes);
    trial.time_batch(trial.longest_batch());
  }
  std::vector<std::vector<double>> speedups(trials.size());
  for (int round = 0; round < contest.rounds; ++round) {
    std::vector<double> times;
    times.reserve(trials.size());
    for (bench::Trial& trial : trials) times.push_back(trial.time_batch(trial.longest_batch()));
    for (std::size_t i = 0; i < times.size(); ++i) speedups[i].push_back(times[incumbent] / times[i]);
  }
  std::vector<double> medians;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    if (team.total(trials[i].wrong_elements()) != 0)
      throw Error(Cause::schedule, fmt::format("{} gave a wrong result", name_of(candidates[i])));
    medians.push_back(bench::median(speedups[i]));
  }
  return medians;
}

Rule find_winner(const Contest& contest, dsl::Kind kind, Rules candidates, std::uint64_t bytes,
                 bench::Team& team) {
  const std::size_t incumbent = enter_incumbent(candidates, kind, bytes, team);
  const std::vector<double> speedups =
      candidates.size() == 1 ? std::vector{1.0} : race(contest, candidates, incumbent, bytes, team);
  auto best = static_cast<std::size_t>(std::ranges::max_element(speedups) - speedups.begin());
  if (speedups[best] < margin) best = incumbent;
  if (!team.leads()) return candidates[best];
  fmt::print("{:<15}{:>10}  {:<42}{:>5.2f}  {:>3}\n", dsl::traits(kind).name, bytes,
             name_of(candidates[best]), speedups[best], candidates.size());
  for (std::size_t i = 0; contest.verbose && i < candidates.size(); ++i) {
    if (i != best) fmt::print("{:<29}{:<40}{:>5.2f}\n", "", name_of(candidates[i]), speedups[i]);
  }
  std::fflush(stdout);
  return candidates[best];
}

}  // namespace

Rules hold(const Contest& contest, dsl::Kind kind, const Rules& candidates, bench::Team& team) {
  const api::Placement placement = placement_of(team);
  const auto ranks = static_cast<std::uint64_t>(placement.size);
  const std::vector<std::uint64_t> sizes =
      dsl::traits(kind).output == dsl::Rows::none ? std::vector<std::uint64_t>{0} : contest.sizes;
  Rules winners;
  for (const std::uint64_t bytes : sizes)
    winners.push_back(find_winner(contest, kind, candidates, bytes, team));
  return rules_from_winners(
      winners, sizes,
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
