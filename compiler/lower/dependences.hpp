// What the streaming engine must respect when it performs a step's operations out of order.
#pragma once

#include "compiler/lower/lengths.hpp"

namespace tutti::compiler {

/// Fills in the dependences of the plan's last step.
void add_dependences(Plan& plan, const LengthClasses& lengths);

}  // namespace tutti::compiler
