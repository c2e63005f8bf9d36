// The control flow of generated code.
#pragma once

#include "compiler/plan/plan.hpp"

namespace tutti::compiler {

/// Gives the plan its shape, and each operation its label.
void add_shape(Plan& plan);

}  // namespace tutti::compiler
