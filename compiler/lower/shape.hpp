// The control flow of generated code.
#pragma once

#include "runtime/plan/plan.hpp"

namespace tutti::compiler {

/// Gives the plan its shape, and each operation its label.
void add_shape(runtime::Plan& plan);

}  // namespace tutti::compiler
