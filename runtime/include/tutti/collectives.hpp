// The collectives on typed buffers: arrays, vectors, spans, and whatever else has `data` and `size`, and
// single numbers.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstring>
#include <tutti/call.hpp>
#include <type_traits>

namespace tutti {

namespace detail {

template <class T>
inline constexpr bool is_number = std::is_integral_v<T> && sizeof(T) <= 8 && !std::is_same_v<T, bool>;
template <class T>
  requires std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, Float16> ||
               std::same_as<T, BFloat16>
inline constexpr bool is_number<T> = true;
template <class T>
inline constexpr bool is_number<Located<T>> = is_number<T>;

/// Such as `std::complex<double>`, whose header would slow down every program's build.
template <class T>
concept Complex = std::floating_point<typename T::value_type> && is_number<typename T::value_type> &&
                  sizeof(T) == 2 * sizeof(typename T::value_type) && requires(T number) { number.imag(); };

template <class B, class T = std::remove_cvref_t<B>>
concept Scalar = std::is_arithmetic_v<T> || is_number<T> || Complex<T>;

template <Scalar B>
B* data_of(B& number) {
  return &number;
}
template <class B>
auto data_of(B& buffer) -> decltype(std::data(buffer)) {
  return std::data(buffer);
}

template <Scalar B>
std::size_t size_of(const B& /*number*/) {
  return 1;
}
template <class B>
auto size_of(B& buffer) -> decltype(std::size(buffer)) {
  return std::size(buffer);
}

}  // namespace detail

template <class B>
using ElementOf = std::remove_cvref_t<decltype(*detail::data_of(std::declval<B&>()))>;

/// A single number counts as a buffer of one element.
template <class B>
concept Buffer =
    requires(B& buffer) { detail::size_of(buffer); } && std::is_trivially_copyable_v<ElementOf<B>>;

/// A temporary may be a view of other memory, but a result in a temporary number would be lost.
template <class B>
concept WritableBuffer = Buffer<B> && (std::is_lvalue_reference_v<B> || !detail::Scalar<B>);

/// What `commutative` and `noncommutative` return.
template <class F>
struct Function {
  F* function;
  bool commutative;
};

namespace detail {

template <class T>
constexpr Type type_of() {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Type>(2 * std::countr_zero(sizeof(T)) + (std::is_signed_v<T> ? 0 : 1));
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? Type::f32 : Type::f64;
  } else if constexpr (requires { T::value; }) {
    return type_of<decltype(T::value)>();
  } else {
    return std::same_as<T, Float16> ? Type::f16 : Type::bf16;
  }
}

template <class F>
inline constexpr bool is_stateless = std::is_empty_v<F> && std::is_default_constructible_v<F>;

template <class F>
Function<std::remove_reference_t<F>> refer_to(F&& function, bool commutative) {
  if constexpr (is_stateless<std::remove_reference_t<F>>) {
    return {nullptr, commutative};
  } else {
    static_assert(std::is_lvalue_reference_v<F>, "an operator with state must be a variable");
    return {&function, commutative};
  }
}

template <class T>
T load(const void* elements, std::size_t index) {
  std::array<std::byte, sizeof(T)> bytes;
  std::memcpy(bytes.data(), static_cast<const std::byte*>(elements) + index * sizeof(T), sizeof(T));
  return std::bit_cast<T>(bytes);
}

template <class T, class F>
void combine(void* out, const void* left, const void* right, std::size_t count, void* context) {
  const auto apply = [&](auto&& function) {
    for (std::size_t i = 0; i < count; ++i) {
      const T result = function(load<T>(left, i), load<T>(right, i));
      std::memcpy(static_cast<std::byte*>(out) + i * sizeof(T), &result, sizeof(T));
    }
  };
  if constexpr (is_stateless<F>) {
    apply(F{});
  } else {
    apply(*reinterpret_cast<F*>(context));
  }
}

struct Add {
  auto operator()(auto left, auto right) const { return left + right; }
};
struct Multiply {
  auto operator()(auto left, auto right) const { return left * right; }
};

template <Complex T>
UserOperator complex_operator(Op op) {
  if (op == Op::sum) return {.kernel = combine<T, Add>, .commutative = true};
  // With fused multiply-adds, swapping the factors may change the last bit.
  if (op == Op::prod) return {.kernel = combine<T, Multiply>, .commutative = false};
  throw Error(Cause::argument, "of the built-in operators, complex numbers take only sum and prod");
}

/// A sum of complex numbers is one of twice as many real ones, which has faster code. Uneven rows are left as
/// they are, since their counts are the caller's.
template <Complex T>
Call with_real_sum(Call call) {
  if (call.user != complex_operator<T>(Op::sum) || call.input_rows != nullptr) return call;
  call.user = {};
  call.type = type_of<typename T::value_type>();
  call.count *= 2;
  call.element_bytes /= 2;
  return call;
}

/// Throws `Error` unless the buffers, of these many elements, are as long as the call needs on this rank.
TUTTI_API void check_lengths(const Call& call, std::size_t input, std::size_t output, int rank, int size);

inline bool holds(std::size_t elements, const Rows* rows, std::size_t even_elements) {
  if (rows == nullptr) return elements == even_elements;
  std::size_t start = 0;
  for (std::size_t r = 0; r < rows->counts.size(); start += rows->counts[r++]) {
    if (r < rows->offsets.size()) start = static_cast<std::size_t>(rows->offsets[r]);
    if (start > elements || rows->counts[r] > elements - start) return false;
  }
  return true;
}

/// Spares the usual call the time that `check_lengths` takes.
inline bool lengths_fit(const Call& call, std::size_t input, std::size_t output, int rank, int size) {
  const kinds::KindTraits& kind = kinds::traits(call.kind);
  const auto elements = [&](kinds::Rows rows) {
    return call.count * static_cast<std::size_t>(kinds::row_count(rows, size));
  };
  return (!kinds::has_input(call.kind, rank, call.root) ||
          holds(input, call.input_rows, elements(kind.input))) &&
         (!kinds::has_result(call.kind, rank, call.root) ||
          holds(output, call.output_rows, elements(kind.output)));
}

}  // namespace detail

/// Make an operator of an associative function `T(T left, T right)`. One that has state is held by reference.
template <class F>
auto commutative(F&& function) {
  return detail::refer_to(std::forward<F>(function), true);
}
template <class F>
auto noncommutative(F&& function) {
  return detail::refer_to(std::forward<F>(function), false);
}

/// An operator on elements of type T: an `Op`, or what `commutative` or `noncommutative` returns.
template <class T>
struct Operator {
  constexpr Operator(Op built_in) : type(detail::type_of<T>()), op(built_in) {
    static_assert(detail::is_number<T>,
                  "the built-in operators take numbers; write an operator for this type");
  }
  Operator(Op built_in)
    requires detail::Complex<T>
      : user(detail::complex_operator<T>(built_in)) {}
  template <class F>
  Operator(Function<F> from)
      : user{detail::combine<T, F>, (void*)from.function, from.commutative, std::is_integral_v<T>} {}

  Type type = Type::u8;
  Op op = Op::sum;
  UserOperator user;
};

/// The calls that `Communicator` offers in each manner. `Self::submit` takes the `Call`, and its result is
/// theirs. Lengths are checked, but not those of a buffer that this rank has no use for, which may be empty.
/// `Kind` says what each one does, and `Call` which buffers may overlap.
template <class Self>
class Collectives {
 public:
  template <class B>
  using OperatorFor = Operator<ElementOf<B>>;

  auto barrier() { return self().submit({.kind = Kind::barrier}); }
  auto fanin(int root) { return self().submit({.kind = Kind::fanin, .root = root}); }
  auto fanout(int root) { return self().submit({.kind = Kind::fanout, .root = root}); }

  template <WritableBuffer Data>
  auto bcast(Data&& data, int root) {
    return self().submit(describe(Kind::bcast, data, data, detail::size_of(data), root));
  }

  template <Buffer In, WritableBuffer Out>
  auto reduce(const In& input, Out&& output, OperatorFor<In> op, int root) {
    return checked(with(op, describe(Kind::reduce, input, output, detail::size_of(input), root)), input,
                   output);
  }
  template <WritableBuffer Data>
  auto reduce(Data&& data, OperatorFor<Data> op, int root) {
    return reduce(data, data, op, root);
  }

  template <Buffer In, WritableBuffer Out>
  auto allreduce(const In& input, Out&& output, OperatorFor<In> op = Op::sum) {
    return checked(with(op, describe(Kind::allreduce, input, output, detail::size_of(input))), input, output);
  }
  template <WritableBuffer Data>
  auto allreduce(Data&& data, OperatorFor<Data> op = Op::sum) {
    return allreduce(data, data, op);
  }

  template <Buffer In, WritableBuffer Out>
  auto scan(const In& input, Out&& output, OperatorFor<In> op = Op::sum) {
    return checked(with(op, describe(Kind::scan, input, output, detail::size_of(input))), input, output);
  }
  template <WritableBuffer Data>
  auto scan(Data&& data, OperatorFor<Data> op = Op::sum) {
    return scan(data, data, op);
  }

  template <Buffer In, WritableBuffer Out>
  auto exscan(const In& input, Out&& output, OperatorFor<In> op = Op::sum) {
    return checked(with(op, describe(Kind::exscan, input, output, detail::size_of(input))), input, output);
  }
  template <WritableBuffer Data>
  auto exscan(Data&& data, OperatorFor<Data> op = Op::sum) {
    return exscan(data, data, op);
  }

  template <Buffer In, WritableBuffer Out>
  auto gather(const In& input, Out&& output, int root) {
    return checked(describe(Kind::gather, input, output, detail::size_of(input), root), input, output);
  }

  template <Buffer In, WritableBuffer Out>
  auto allgather(const In& input, Out&& output) {
    return checked(describe(Kind::allgather, input, output, detail::size_of(input)), input, output);
  }

  template <Buffer In, WritableBuffer Out>
  auto scatter(const In& input, Out&& output, int root) {
    return checked(describe(Kind::scatter, input, output, detail::size_of(output), root), input, output);
  }

  template <Buffer In, WritableBuffer Out>
  auto reduce_scatter(const In& input, Out&& output, OperatorFor<In> op = Op::sum) {
    return checked(with(op, describe(Kind::reduce_scatter, input, output, detail::size_of(output))), input,
                   output);
  }

  template <Buffer In, WritableBuffer Out>
  auto alltoall(const In& input, Out&& output) {
    const std::size_t count = detail::size_of(input) / static_cast<std::size_t>(self().size());
    return checked(describe(Kind::alltoall, input, output, count), input, output);
  }

  /// Only the root's `rows` are read.
  template <Buffer In, WritableBuffer Out>
  auto gatherv(const In& input, Out&& output, const Rows& rows, int root) {
    return checked(with(nullptr, &rows, describe(Kind::gather, input, output, detail::size_of(input), root)),
                   input, output);
  }

  template <Buffer In, WritableBuffer Out>
  auto allgatherv(const In& input, Out&& output, const Rows& rows) {
    return checked(with(nullptr, &rows, describe(Kind::allgather, input, output, detail::size_of(input))),
                   input, output);
  }

  /// Only the root's `rows` are read.
  template <Buffer In, WritableBuffer Out>
  auto scatterv(const In& input, const Rows& rows, Out&& output, int root) {
    return checked(
        with(&rows, nullptr, describe(Kind::scatter, input, output, detail::size_of(output), root)), input,
        output);
  }

  template <Buffer In, WritableBuffer Out>
  auto reduce_scatterv(const In& input, const Rows& rows, Out&& output, OperatorFor<In> op = Op::sum) {
    const Call call = with(op, describe(Kind::reduce_scatter, input, output, detail::size_of(output)));
    return checked(with(&rows, nullptr, call), input, output);
  }

  template <Buffer In, WritableBuffer Out>
  auto alltoallv(const In& input, const Rows& input_rows, Out&& output, const Rows& output_rows) {
    return checked(with(&input_rows, &output_rows, describe(Kind::alltoall, input, output, 0)), input,
                   output);
  }

 private:
  friend Self;
  Collectives() = default;

  Self& self() { return static_cast<Self&>(*this); }

  template <class In, class Out>
  static Call describe(Kind kind, const In& input, Out& output, std::size_t count, int root = 0) {
    static_assert(std::same_as<ElementOf<In>, ElementOf<Out>>,
                  "input and output have different element types");
    return {.kind = kind,
            .root = root,
            .input = detail::data_of(input),
            .output = detail::data_of(output),
            .count = count,
            .element_bytes = sizeof(ElementOf<Out>)};
  }

  template <class T>
  static Call with(const Operator<T>& op, Call call) {
    call.type = op.type;
    call.op = op.op;
    call.user = op.user;
    return call;
  }

  static Call with(const Rows* input_rows, const Rows* output_rows, Call call) {
    call.input_rows = input_rows;
    call.output_rows = output_rows;
    return call;
  }

  template <class In, class Out>
  auto checked(const Call& call, const In& input, const Out& output) {
    if (!detail::lengths_fit(call, detail::size_of(input), detail::size_of(output), self().rank(),
                             self().size()))
      detail::check_lengths(call, detail::size_of(input), detail::size_of(output), self().rank(),
                            self().size());
    if constexpr (detail::Complex<ElementOf<Out>>) {
      return self().submit(detail::with_real_sum<ElementOf<Out>>(call));
    } else {
      return self().submit(call);
    }
  }
};

}  // namespace tutti
