// What a plan says, across its steps, about the memory that its messages come from and go to.
//
// A plan's dependences hold within a step. Verbs also works ahead and behind: a peer may write to a receive's
// target before its step, and the device may read a send's source after its step. These are the limits of
// both.
#pragma once

#include <vector>

#include "compiler/plan/plan.hpp"

namespace tutti::compiler {

/// One for each operation, with the members filled in that follow from the plan alone.
std::vector<engine::Route> find_routes(const Plan& plan);

}  // namespace tutti::compiler
