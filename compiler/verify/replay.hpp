// Checks the work of the optimizer and of lowering, one rank at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/lower/lower.hpp"
#include "compiler/optimize/optimize.hpp"
#include "compiler/verify/simulation.hpp"

namespace tutti::compiler {

/// Every target that this rank may be optimized for.
std::vector<Target> targets_of(const Schedule& schedule, bool allows_uneven);

/// The stages whose work is checked. Tests put broken ones in their place.
struct Stages {
  std::function<void(Schedule&, const Target&, const PassLog&)> optimize = compiler::optimize;
  std::function<Plan(const Schedule&, const Target&, std::string name)> lower = compiler::lower;
};

/// Optimizes and lowers a rank. Checks that the optimizer keeps its promises, and that the plan, given the
/// messages which `source` received, sends and ends with the very same operand trees. No peer can then tell
/// the two apart, so the proof holds for any mix of ranks that are in place and ranks that are not. Throws a
/// `Fault` marked as a compiler bug.
void check_compiled(const SimulatedRank& source, const Target& target, Terms& terms,
                    const dsl::Location& definition, const Stages& stages = {});

/// The same test with no account of a fault. It changes nothing, so threads may run it at once.
bool compiles_right(const SimulatedRank& source, const Target& target, const Terms& terms,
                    const dsl::Location& definition, const Stages& stages);

}  // namespace tutti::compiler
