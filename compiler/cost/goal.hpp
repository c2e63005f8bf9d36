// The export of a call for the simulator LogGOPSim.
#pragma once

#include <cstdio>

#include "compiler/cost/loggp.hpp"

namespace tutti::compiler {

/// Writes the call in GOAL, with its local work in nanoseconds.
void write_goal(std::FILE* file, const Outline& outline, const Ruler& ruler, const LocalWork& local);

}  // namespace tutti::compiler
