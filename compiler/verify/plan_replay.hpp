// Checks lowering's work, one rank at a time.
#pragma once

#include "compiler/optimize/optimize.hpp"
#include "compiler/plan/plan.hpp"
#include "compiler/verify/simulation.hpp"

namespace tutti::compiler {

/// Checks that `plan`, given the messages which `source` received, sends and ends with the very same operand
/// trees, in every order that its dependences allow. `optimized` must have the messages of `source`. Throws a
/// `Fault`.
void check_plan(const SimulatedRank& source, const Schedule& optimized, const Plan& plan,
                const Target& target, const Terms& terms, const dsl::Location& definition);

}  // namespace tutti::compiler
