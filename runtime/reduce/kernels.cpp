// A kernel for every type and operator, and a divider for every type. This file is built once for each
// instruction set, with TUTTI_FIND_KERNEL and TUTTI_FIND_DIVIDER naming its entry points, so it must call no
// inline function that other files share.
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
  if constexpr (makes_sense(type, op)) return kernel<kernel_type(type, op), combining_op(op)>;
  return nullptr;
}

template <int... I>
Kernel look_up(int position, std::integer_sequence<int, I...> /*positions*/) {
  static constexpr Kernel table[] = {kernel_or_null<static_cast<Type>(I / compiler::op_count),
                                                    static_cast<Op>(I % compiler::op_count)>()...};
  return table[position];
}

/// Integers are rounded toward zero. The 16-bit floats are divided in float, and rounded to nearest even.
template <Type type, std::size_t N>
[[gnu::always_inline]] inline void divide_lanes(std::byte* data, std::uint32_t divisor) {
  using Word = lanes::Unsigned<bytes_of(type)>;
  if constexpr (!is_floating(type)) {
    // The divisor may not fit the type.
    using Wide = std::conditional_t<is_signed_integer(type), std::int64_t, std::uint64_t>;
    using Integer = std::conditional_t<is_signed_integer(type), std::make_signed_t<Word>, Word>;
    lanes::store(data, static_cast<Integer>(Wide{lanes::load<Integer>(data)} / Wide{divisor}));
  } else if constexpr (sizeof(Word) == 2) {
    const auto sums = lanes::widen<type, N>(lanes::load<lanes::Vector<Word, N>>(data));
    lanes::store(data, lanes::narrow<type, N>(sums / static_cast<float>(divisor)));
  } else {
    using Real = std::conditional_t<type == Type::f32, float, double>;
    lanes::store(data, lanes::load<lanes::Vector<Real, N>>(data) / static_cast<Real>(divisor));
  }
}

template <Type type>
void divide(void* data, std::size_t count, std::uint32_t divisor) {
  constexpr std::size_t width = is_floating(type) ? lanes::lane_count(type, Op::sum) : 1;
  constexpr std::size_t bytes = bytes_of(type);
  auto* elements = static_cast<std::byte*>(data);
  std::size_t done = 0;
  for (; done + width <= count; done += width) divide_lanes<type, width>(elements + done * bytes, divisor);
  for (; done < count; ++done) divide_lanes<type, 1>(elements + done * bytes, divisor);
}

template <int... I>
compiler::Divider look_up_divider(Type type, std::integer_sequence<int, I...> /*types*/) {
  static constexpr compiler::Divider table[] = {divide<static_cast<Type>(I)>...};
  return table[static_cast<int>(type)];
}

}  // namespace

compiler::Divider TUTTI_FIND_DIVIDER(Type type) {
  return look_up_divider(type, std::make_integer_sequence<int, compiler::type_count>());
}

Kernel TUTTI_FIND_KERNEL(Type type, Op op) {
  return look_up(static_cast<int>(type) * compiler::op_count + static_cast<int>(op),
                 std::make_integer_sequence<int, compiler::type_count * compiler::op_count>());
}

}  // namespace tutti::runtime
