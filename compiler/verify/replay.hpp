// Checks the optimizer's work, one rank at a time.
#pragma once

#include "compiler/optimize/optimize.hpp"
#include "compiler/verify/simulation.hpp"

namespace tutti::compiler {

/// Every target that this rank may be optimized for.
std::vector<Target> targets_of(const Schedule& schedule, bool allows_uneven);

/// Checks that `optimized` keeps the promises of `optimize`, and that, given the messages which `source`
/// received, it sends and ends with the very same operand trees. No peer can then tell the two apart, so the
/// proof holds for any mix of ranks that are in place and ranks that are not. Throws a `Fault` marked as a
/// compiler bug.
void check_optimized(const SimulatedRank& source, const Schedule& optimized, const Target& target,
                     Terms& terms, const dsl::Location& definition);

}  // namespace tutti::compiler
