// What the streaming engine must respect when it performs a step's operations out of order.
#pragma once

#include <memory_resource>

#include "compiler/lower/lengths.hpp"

namespace tutti::compiler {

/// Fills in the dependences of the plan's last step. It works in `memory`, and keeps none of it.
void add_dependences(Plan& plan, const LengthClasses& lengths, std::pmr::memory_resource& memory);

}  // namespace tutti::compiler
