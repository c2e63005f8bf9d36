// The built-in reductions, vectorized for the CPU that the process runs on.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <tutti/operators.hpp>

namespace tutti::runtime {

inline constexpr int type_count = 12;
inline constexpr int op_count = 12;

std::string_view name_of(Type type);
std::string_view name_of(Op op);
/// Takes the names of `name_of`, and longer ones such as "int32", "fp16", "float" and "double".
std::optional<Type> type_named(std::string_view name);
std::optional<Op> op_named(std::string_view name);

using tutti::bytes_of;
using tutti::element_bytes;

/// Null if the operator makes no sense for the type.
Kernel find_kernel(Type type, Op op);

/// The instruction set that `find_kernel` chose, such as "avx2".
std::string_view kernel_instruction_set();

}  // namespace tutti::runtime
