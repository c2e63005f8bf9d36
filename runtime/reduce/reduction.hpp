// The built-in reductions, vectorized for the CPU that the process runs on.
#pragma once

#include <cstddef>
#include <string_view>
#include <tutti/operators.hpp>

#include "runtime/base/plans.hpp"

namespace tutti::runtime {

using tutti::bytes_of;
using tutti::element_bytes;

/// Null if the operator makes no sense for the type.
Kernel find_kernel(Type type, Op op);

/// Throws if the operator makes no sense for the type.
Reduction built_in_reduction(Type type, Op op);

/// The instruction set that `find_kernel` chose, such as "avx2".
std::string_view kernel_instruction_set();

}  // namespace tutti::runtime
