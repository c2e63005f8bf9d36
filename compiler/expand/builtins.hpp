// The built-in functions.
#pragma once

#include <span>

#include "compiler/expand/value.hpp"
#include "dsl/routine.hpp"

namespace tutti::compiler::evaluation {

/// The number of arguments was checked when the name was resolved.
Value apply_builtin(dsl::Builtin builtin, std::span<const Value> arguments, Budget& budget);

}  // namespace tutti::compiler::evaluation
