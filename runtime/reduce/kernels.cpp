// A kernel for every type and operator. This file is built once for each instruction set, with
// TUTTI_FIND_KERNEL naming its entry point, so it must call no inline function that other files share.
#include <tutti/operators.hpp>
#include <utility>

#include "runtime/reduce/instruction_set.hpp"
#include "runtime/reduce/reduction.hpp"

namespace tutti::runtime {
namespace {

template <Type type, Op op>
void kernel(void* out, const void* left, const void* right, std::size_t count, void* /*context*/) {
  reduce_run<type, op>(out, left, right, count);
}

/// A signed type shares the kernel of its unsigned twin, unless the operator compares.
consteval Type kernel_type(Type type, Op op) {
  const bool compares = op == Op::min || op == Op::max || is_located(op);
  return is_signed_integer(type) && !compares ? static_cast<Type>(static_cast<int>(type) + 1) : type;
}

template <Type type, Op op>
consteval Kernel kernel_or_null() {
  if constexpr (makes_sense(type, op)) return kernel<kernel_type(type, op), op>;
  return nullptr;
}

template <int... I>
Kernel look_up(int position, std::integer_sequence<int, I...> /*positions*/) {
  static constexpr Kernel table[] = {kernel_or_null<static_cast<Type>(I / compiler::op_count),
                                                    static_cast<Op>(I % compiler::op_count)>()...};
  return table[position];
}

}  // namespace

Kernel TUTTI_FIND_KERNEL(Type type, Op op) {
  return look_up(static_cast<int>(type) * compiler::op_count + static_cast<int>(op),
                 std::make_integer_sequence<int, compiler::type_count * compiler::op_count>());
}

}  // namespace tutti::runtime
