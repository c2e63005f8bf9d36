// The algorithms that are worth timing on a group.
#pragma once

#include "runtime/select/rules.hpp"
#include "tools/command/bench/team.hpp"

namespace tutti::tune {

/// A schedule, under the name by which a rules file finds it.
struct Entry {
  std::string word;
  dsl::Definition definition;
  bool is_users = false;
};

/// Values to try, by parameter name. An integer parameter that is not here is tried at half, twice and four
/// times its default too.
using Values = std::map<std::string, std::vector<std::string>>;

/// Each way to give the entry's parameters the values to try.
std::vector<compiler::Parameters> combinations_for(const Entry& entry, const Values& values);

/// Collective: a rule with no condition for each entry of the kind and each combination of its values, but
/// for those that don't apply to the group and those that would send the same messages as an earlier one.
/// Says why if that leaves out something that the user asked for.
api::Rules candidates_for(dsl::Kind kind, const std::vector<Entry>& entries, const Values& values,
                          bench::Team& team);

api::SharedAlgorithm algorithm_of(const api::Rule& candidate);

/// With its parameters, such as "bcast/knomial radix=4".
std::string name_of(const api::Algorithm& algorithm);

/// Whether floating-point calls in such a group may use it.
bool serves_floats(const api::Algorithm& algorithm, const api::Placement& placement);

/// Collective: equal for algorithms that do the same on every rank.
std::uint64_t behaviour_of(const api::Algorithm& algorithm, bench::Team& team);

}  // namespace tutti::tune
