// What the process knows of an algorithm on a group: whether it is right there, and each rank's plan.
// Both are kept in bounded caches that all communicators and threads share.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "compiler/optimize/optimize.hpp"
#include "compiler/plan/plan.hpp"
#include "compiler/verify/verify.hpp"
#include "runtime/group/members.hpp"
#include "runtime/select/algorithm.hpp"

namespace tutti::api {

/// What the ranks of a group all know of it.
struct Placement {
  int size = 1;
  std::vector<int> hosts;  ///< Empty if all share one.
  bool crowded = false;    ///< Some machine runs more ranks than it gives them CPUs.
  /// Gives the other levels of the machine, if any may be known. The first call in a job may take
  /// milliseconds.
  std::function<compiler::Levels()> find_levels;
};

Placement placement_of(const runtime::Members& members);

/// Equal for two groups if the algorithm does the same on both, given the same root.
std::uint64_t placement_key(const Algorithm& algorithm, const Placement& placement);

compiler::Case case_of(const Algorithm& algorithm, const Placement& placement, int root);

struct Proof {
  std::optional<std::string> refusal;  ///< The false `require`, with its place.
  compiler::Properties properties;
  bool complete = true;   ///< False if only smaller groups were verified.
  std::string_view note;  ///< Interned.
};

/// The properties that a built-in schedule has at every size. The build proves them, so that no job has to.
compiler::Properties built_in_properties(const dsl::Definition& definition);

/// Whether what `tutti compile` proved covers this group. It tried only some placements.
bool is_proved_ahead(const Algorithm& algorithm, const Placement& placement);

/// Verifies a user's schedule, and looks up a built-in one. All ranks get the same answer. Throws `Error` if
/// the schedule has a fault.
std::shared_ptr<const Proof> proof_of(const Algorithm& algorithm, const Placement& placement, int root);

/// The proof must have no refusal.
std::shared_ptr<const compiler::Plan> plan_of(const Algorithm& algorithm, const Placement& placement,
                                              int root, int rank, const compiler::Target& target);

}  // namespace tutti::api
