#include "compiler/plan/type_names.hpp"

#include <array>

namespace tutti::compiler {
namespace {

constexpr std::array<std::string_view, type_count> type_names{"i8",  "u8",  "i16", "u16",  "i32", "u32",
                                                              "i64", "u64", "f16", "bf16", "f32", "f64"};
constexpr std::array<std::string_view, type_count> long_type_names{"int8",  "uint8",    "int16", "uint16",
                                                                   "int32", "uint32",   "int64", "uint64",
                                                                   "fp16",  "bfloat16", "float", "double"};
constexpr std::array<std::string_view, op_count> op_names{
    "sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor", "minloc", "maxloc", "avg"};
static_assert(!op_names.back().empty(), "an operator has no name");

template <class Enum, std::size_t N>
std::optional<Enum> named(const std::array<std::string_view, N>& names, std::string_view name) {
  for (std::size_t i = 0; i < N; ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace

std::string_view name_of(Type type) { return type_names.at(static_cast<std::size_t>(type)); }
std::string_view name_of(Op op) { return op_names.at(static_cast<std::size_t>(op)); }

std::optional<Type> type_named(std::string_view name) {
  const std::optional<Type> type = named<Type>(type_names, name);
  return type ? type : named<Type>(long_type_names, name);
}

std::optional<Op> op_named(std::string_view name) { return named<Op>(op_names, name); }

}  // namespace tutti::compiler
