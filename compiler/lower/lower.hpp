// From an optimized schedule to a plan.
#pragma once

#include <string>

#include "compiler/ir/schedule.hpp"
#include "compiler/optimize/optimize.hpp"
#include "compiler/plan/plan.hpp"

namespace tutti::compiler {

/// `schedule` must be sound, and optimized for `target`.
Plan lower(const Schedule& schedule, const Target& target, std::string name);

}  // namespace tutti::compiler
