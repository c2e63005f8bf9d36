#include "tools/command/tune/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tutti/error.hpp>

#include "compiler/base/hash.hpp"
#include "runtime/base/text.hpp"

namespace tutti::tune {
namespace {

constexpr std::size_t most_combinations = 64;
constexpr std::int64_t largest_varied = 1 << 20;

/// An empty text stands for the default.
std::vector<std::string> values_for(const dsl::ParameterInfo& parameter, const Values& values, bool guesses) {
  if (const auto given = values.find(parameter.name); given != values.end()) return given->second;
  const std::int64_t usual = runtime::parse_integer(parameter.default_text).value_or(0);
  if (!guesses || usual < 2 || usual > largest_varied) return {""};
  return {"", std::to_string(usual / 2), std::to_string(usual * 2), std::to_string(usual * 4)};
}

/// It stops counting beyond the limit.
std::size_t count_combinations(const Entry& entry, const Values& values, bool guesses) {
  std::size_t count = 1;
  for (const dsl::ParameterInfo& parameter : entry.definition.parameters)
    count = std::min(count * values_for(parameter, values, guesses).size(), most_combinations + 1);
  return count;
}

void pass_over(const api::Algorithm& algorithm, std::string_view why, bench::Team& team) {
  if (team.leads()) fmt::print(stderr, "passing over {}: {}\n", name_of(algorithm), why);
}

/// Where a candidate comes from. A guess may be a value that the schedule's author never meant.
enum class Origin : std::uint8_t { library, user, guess };

Origin origin_of(const Entry& entry, const compiler::Parameters& parameters, const Values& values) {
  if (std::ranges::any_of(parameters, [&](const auto& given) { return !values.contains(given.first); }))
    return Origin::guess;
  return entry.is_users || !parameters.empty() ? Origin::user : Origin::library;
}

bool applies(const api::Algorithm& algorithm, Origin origin, bench::Team& team) {
  try {
    const std::optional<std::string> refusal = api::proof_of(algorithm, team.placement(), 0)->refusal;
    if (refusal && origin == Origin::user) pass_over(algorithm, *refusal, team);
    return !refusal;
  } catch (const Error& error) {
    if (origin != Origin::guess) throw;
    pass_over(algorithm, error.what(), team);
    return false;
  }
}

}  // namespace

std::vector<compiler::Parameters> combinations_for(const Entry& entry, const Values& values) {
  // Values that were meant for the user's schedule may have the name of a built-in's parameter too.
  const bool guesses = entry.is_users || count_combinations(entry, values, true) <= most_combinations;
  if (count_combinations(entry, values, guesses) > most_combinations) {
    throw Error(Cause::argument,
                fmt::format("{} has over {} combinations of parameters; narrow them with --try", entry.word,
                            most_combinations));
  }
  std::vector<compiler::Parameters> combinations(1);
  for (const dsl::ParameterInfo& parameter : entry.definition.parameters) {
    std::vector<compiler::Parameters> longer;
    for (const std::string& value : values_for(parameter, values, guesses)) {
      for (const compiler::Parameters& shorter : combinations) {
        longer.push_back(shorter);
        if (!value.empty()) longer.back()[parameter.name] = value;
      }
    }
    combinations = std::move(longer);
  }
  return combinations;
}

api::SharedAlgorithm algorithm_of(const api::Rule& candidate) {
  // The parameters of a candidate depend on neither the length nor the group.
  return candidate.recipe.algorithm(0, 1);
}

std::string name_of(const api::Algorithm& algorithm) {
  const char* gap = algorithm.parameter_text.empty() ? "" : " ";
  return fmt::format("{}{}{}", algorithm.name, gap, algorithm.parameter_text);
}

bool serves_floats(const api::Algorithm& algorithm, const api::Placement& placement) {
  return algorithm.definition.kind != dsl::Kind::allreduce ||
         api::proof_of(algorithm, placement, 0)->properties.uniform;
}

std::uint64_t behaviour_of(const api::Algorithm& algorithm, bench::Team& team) {
  const int rank = team.rank();
  const auto plan = api::plan_of(algorithm, team.placement(), 0, rank, {});
  compiler::Hash hash = compiler::Hash{}.add(rank).add(plan->pieces);
  for (const compiler::Plan::Operation& operation : plan->operations) {
    hash.add(operation.step).add(operation.opcode).add(operation.parts.size());
    if (operation.link != compiler::Plan::none) hash.add(plan->peers[operation.link]);
  }
  for (const compiler::Plan::Part& part : plan->parts) {
    hash.add(part.form).add(part.blocks);
    for (const compiler::Plan::Place place : {part.target, part.source, part.other})
      hash.add(place.buffer).add(place.block);
  }
  return team.total(hash.value());
}

api::Rules candidates_for(dsl::Kind kind, const std::vector<Entry>& entries, const Values& values,
                          bench::Team& team) {
  api::Rules candidates;
  std::map<std::uint64_t, api::SharedAlgorithm> by_behaviour;
  for (const Entry& entry : entries) {
    if (entry.definition.kind != kind) continue;
    for (const compiler::Parameters& parameters : combinations_for(entry, values)) {
      const Origin origin = origin_of(entry, parameters, values);
      const api::SharedAlgorithm algorithm = api::make_algorithm(entry.definition, parameters);
      if (!applies(*algorithm, origin, team)) continue;
      const auto [first, is_new] = by_behaviour.emplace(behaviour_of(*algorithm, team), algorithm);
      if (is_new) {
        candidates.push_back({.schedule = entry.word, .recipe = {entry.definition, parameters}});
      } else if (entry.is_users && origin == Origin::user) {
        pass_over(*algorithm, fmt::format("on this group it does the same as {}", first->second->name), team);
      }
    }
  }
  return candidates;
}

}  // namespace tutti::tune
