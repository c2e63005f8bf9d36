// Compares what the ranks end with to what their kind of collective promises.
#pragma once

#include "compiler/verify/simulation.hpp"

namespace tutti::compiler {

/// Throws a `wrong-result` fault, which points at `schedule` if no transfer is to blame.
Properties check_results(Simulation& simulation, const dsl::Location& schedule);

}  // namespace tutti::compiler
