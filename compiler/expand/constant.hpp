// Evaluates a constant of the language outside any schedule.
#pragma once

#include <string>

namespace tutti::compiler {

/// The value of an expression that may read `size`, as a literal if it is an integer or a boolean. A list is
/// evaluated too, but keeps its text. Throws `dsl::Error`.
std::string simplify_constant(const std::string& expression, int size);

}  // namespace tutti::compiler
