// The names of element types and built-in operators.
#pragma once

#include <optional>
#include <string_view>
#include <tutti/types.hpp>

namespace tutti::compiler {

inline constexpr int type_count = static_cast<int>(Type::f64) + 1;
inline constexpr int op_count = static_cast<int>(last_op) + 1;

std::string_view name_of(Type type);
std::string_view name_of(Op op);
/// Takes the names of `name_of`, and longer ones such as "int32", "fp16", "float" and "double".
std::optional<Type> type_named(std::string_view name);
std::optional<Op> op_named(std::string_view name);

}  // namespace tutti::compiler
