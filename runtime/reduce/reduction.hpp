// The built-in reductions, vectorized for the CPU that the process runs on.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <tutti/types.hpp>

namespace tutti::runtime {

inline constexpr int type_count = 12;
inline constexpr int op_count = 12;

std::string_view name_of(Type type);
std::string_view name_of(Op op);
std::optional<Type> type_named(std::string_view name);
std::optional<Op> op_named(std::string_view name);

std::size_t bytes_of(Type type);

/// The size of one element: of the type, or of `Located` of it for `minloc` and `maxloc`.
std::size_t element_bytes(Type type, Op op);

/// Null if the operator makes no sense for the type.
Kernel find_kernel(Type type, Op op);

/// The instruction set that `find_kernel` chose, such as "avx2".
std::string_view kernel_instruction_set();

}  // namespace tutti::runtime
