// The built-in operators, element by element. The runtime's kernels, emitted C++ and the JIT's bitcode are
// all made from this freestanding header, so every engine gives the same bits.
//
// Every operator commutes to the bit (unless the compiler is told that NaN can't occur):
// - Integer sums and products wrap. Logical operators give 0 or 1.
// - A NaN result is the positive quiet NaN with no payload. `min` and `max` give NaN if either side is NaN,
//   and put -0 below +0.
// - f16 and bf16 are computed in float, and rounded to nearest even after each operation.
// - `minloc` and `maxloc` give the value that `min` and `max` would, and the lowest index among the elements
//   equal to it, where NaN equals NaN and -0 equals +0. Padding comes out zero.
// - `avg` combines as `sum` does. The runtime divides the finished result.
//
// The code is written on the compilers' vector types, so it needs no vectorizer and no alias analysis. All of
// it is inlined by force: copies built for different CPUs must never be merged by the linker.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tutti/types.hpp>
#include <type_traits>
#include <utility>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpsabi"

namespace tutti {

constexpr bool is_floating(Type type) { return type >= Type::f16; }
constexpr bool is_signed_integer(Type type) {
  return type == Type::i8 || type == Type::i16 || type == Type::i32 || type == Type::i64;
}
constexpr bool is_located(Op op) { return op == Op::minloc || op == Op::maxloc; }

constexpr bool makes_sense(Type type, Op op) {
  if (type > Type::f64) return false;
  switch (op) {
    case Op::sum:
    case Op::prod:
    case Op::min:
    case Op::max:
    case Op::minloc:
    case Op::maxloc:
    case Op::avg: return true;
    case Op::land:
    case Op::lor:
    case Op::lxor:
    case Op::band:
    case Op::bor:
    case Op::bxor: return !is_floating(type);
  }
  return false;
}

/// The operator that combines two operands on the way to a result of `op`.
constexpr Op combining_op(Op op) { return op == Op::avg ? Op::sum : op; }

constexpr std::size_t bytes_of(Type type) {
  switch (type) {
    case Type::i8:
    case Type::u8: return 1;
    case Type::i32:
    case Type::u32:
    case Type::f32: return 4;
    case Type::i64:
    case Type::u64:
    case Type::f64: return 8;
    default: return 2;
  }
}

/// The size of one element: of the type, or of `Located` of it for `minloc` and `maxloc`.
constexpr std::size_t element_bytes(Type type, Op op) {
  if (!is_located(op)) return bytes_of(type);
  return bytes_of(type) == 8 ? sizeof(Located<std::int64_t>) : sizeof(Located<std::int32_t>);
}

namespace lanes {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a `Located` is read as two little-endian words");

// Clang splits a vector that is too wide for the CPU into halves, but GCC into scalars.
#if defined(__AVX2__) || defined(__clang__)
inline constexpr std::size_t vector_bytes = 32;
#else
inline constexpr std::size_t vector_bytes = 16;
#endif

template <class T, std::size_t N>
struct VectorOf {
  using type [[gnu::vector_size(sizeof(T) * N)]] = T;
};

template <class T, std::size_t N>
using Vector = typename VectorOf<T, N>::type;

template <std::size_t Bytes>
using Unsigned = std::conditional_t<(Bytes <= 2), std::conditional_t<Bytes == 1, std::uint8_t, std::uint16_t>,
                                    std::conditional_t<Bytes == 4, std::uint32_t, std::uint64_t>>;

template <class To, class From>
[[gnu::always_inline]] inline To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class V>
[[gnu::always_inline]] inline V load(const std::byte* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V>
[[gnu::always_inline]] inline void store(std::byte* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

constexpr std::uint64_t infinity_bits(Type type) {
  if (type == Type::f16) return 0x7c00;
  if (type == Type::bf16) return 0x7f80;
  return type == Type::f32 ? 0x7f80'0000 : 0x7ff0'0000'0000'0000;
}

constexpr std::uint64_t nan_bits(Type type) { return infinity_bits(type) | infinity_bits(type) >> 1; }

template <Op op, class V>
[[gnu::always_inline]] inline V combine_integers(V a, V b) {
  static_assert(op <= Op::bxor, "this operator has no case here");
  if constexpr (op == Op::sum) return a + b;
  if constexpr (op == Op::prod) return a * b;
  if constexpr (op == Op::min) return a < b ? a : b;
  if constexpr (op == Op::max) return a > b ? a : b;
  if constexpr (op == Op::land) return bits_as<V>((a != 0) & (b != 0)) & 1;
  if constexpr (op == Op::lor) return bits_as<V>((a | b) != 0) & 1;
  if constexpr (op == Op::lxor) return bits_as<V>((a != 0) ^ (b != 0)) & 1;
  if constexpr (op == Op::band) return a & b;
  if constexpr (op == Op::bor) return a | b;
  if constexpr (op == Op::bxor) return a ^ b;
}

/// The two picks differ only for zeros and NaN, and joining their bits keeps the minus sign and the NaN.
template <class V>
[[gnu::always_inline]] inline V lower(V a, V b) {
  using Bits = decltype(a < b);
  return bits_as<V>(bits_as<Bits>(a < b ? a : b) | bits_as<Bits>(b < a ? b : a));
}

template <Op op, class V>
[[gnu::always_inline]] inline V combine_floats(V a, V b) {
  static_assert(op <= Op::max, "this operator has no case here");
  using Bits = decltype(a < b);
  using Word = std::make_signed_t<Unsigned<sizeof(a[0])>>;
  constexpr Word nan = nan_bits(sizeof(Word) == 4 ? Type::f32 : Type::f64);
  V result;
  if constexpr (op == Op::sum) result = a + b;
  if constexpr (op == Op::prod) result = a * b;
  if constexpr (op == Op::min) result = lower(a, b);
  if constexpr (op == Op::max) result = -lower(-a, -b);
  return result == result ? result : bits_as<V>(Bits{} + nan);  // NOLINT(misc-redundant-expression)
}

template <Type type, std::size_t N>
[[gnu::always_inline]] inline Vector<float, N> widen(Vector<std::uint16_t, N> halves) {
  using Floats = Vector<float, N>;
  using Words = Vector<std::int32_t, N>;
#ifdef __F16C__
  if constexpr (type == Type::f16 && N == 8)
    return __builtin_ia32_vcvtph2ps256(bits_as<Vector<short, N>>(halves));
#endif
  const auto bits = __builtin_convertvector(halves, Vector<std::uint32_t, N>);
  if constexpr (type == Type::bf16) return bits_as<Floats>(bits << 16);
  constexpr std::int32_t rebias = (127 - 15) << 23;
  const auto magnitude = bits_as<Words>(bits & 0x7fff);
  const auto subnormal = bits_as<Words>(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
  const Words normal = (magnitude << 13) + rebias + ((magnitude >= 0x7c00) & rebias);
  return bits_as<Floats>((magnitude < 0x400 ? subnormal : normal) | bits_as<Words>((bits >> 15) << 31));
}

/// Rounds to nearest even. The only NaN that it may be given is the canonical one.
template <Type type, std::size_t N>
[[gnu::always_inline]] inline Vector<std::uint16_t, N> narrow(Vector<float, N> floats) {
  using Halves = Vector<std::uint16_t, N>;
  using Words = Vector<std::int32_t, N>;
#ifdef __F16C__
  if constexpr (type == Type::f16 && N == 8) return bits_as<Halves>(__builtin_ia32_vcvtps2ph256(floats, 0));
#endif
  const auto bits = bits_as<Vector<std::uint32_t, N>>(floats);
  if constexpr (type == Type::bf16) {
    return __builtin_convertvector((bits + 0x7fff + ((bits >> 16) & 1)) >> 16, Halves);
  }
  const auto magnitude = bits_as<Words>(bits & 0x7fff'ffff);
  // Adding 0.5 makes the float's last place that of a subnormal f16, so the hardware does the rounding.
  const Words subnormal = bits_as<Words>(bits_as<Vector<float, N>>(magnitude) + 0.5F) - 0x3f00'0000;
  const Words normal = (magnitude - ((127 - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const Words infinity_or_nan = 0x7c00 | ((magnitude > 0x7f80'0000) & 0x200);
  const Words finite = magnitude < ((127 - 14) << 23) ? subnormal : normal;
  const Words half = magnitude < ((127 + 16) << 23) ? finite : infinity_or_nan;
  return __builtin_convertvector(half | bits_as<Words>((bits >> 31) << 15), Halves);
}

/// The value and index words of several `Located`, each moved to the top of its word, away from the padding.
template <class V>
struct Pairs {
  V values;
  V indices;
};

/// Signed words in the order of the values. A NaN comes first for `minloc` and last for `maxloc`.
template <Type type, Op op, class V>
[[gnu::always_inline]] inline auto sort_keys(V values) {
  using Keys = decltype(values < 0);
  using Word = Unsigned<sizeof(values[0])>;
  using Key = std::make_signed_t<Word>;
  constexpr Word sign = Word{1} << (8 * sizeof(Word) - 1);
  if constexpr (is_floating(type)) {
    constexpr Key infinity = infinity_bits(type) << (8 * (sizeof(Word) - bytes_of(type)));
    constexpr auto nan_key = static_cast<Key>(op == Op::minloc ? sign : ~sign);
    const auto magnitude = bits_as<Keys>(values & ~sign);
    return magnitude > infinity ? Keys{} + nan_key : (bits_as<Keys>(values) < 0 ? -magnitude : magnitude);
  } else {
    return bits_as<Keys>(is_signed_integer(type) ? values : values ^ sign);
  }
}

template <Type type, Op op, class V>
[[gnu::always_inline]] inline Pairs<V> combine_pairs(const Pairs<V>& a, const Pairs<V>& b) {
  const auto a_key = sort_keys<type, op>(a.values);
  const auto b_key = sort_keys<type, op>(b.values);
  using Keys = std::remove_const_t<decltype(a_key)>;
  const Keys a_wins = op == Op::minloc ? a_key < b_key : a_key > b_key;
  const Keys tie = a_key == b_key;
  const Keys a_is_earlier = bits_as<Keys>(a.indices) < bits_as<Keys>(b.indices);
  V values = a_wins ? a.values : b.values;
  if constexpr (is_floating(type)) {
    using Word = Unsigned<sizeof(values[0])>;
    constexpr int shift = 8 * (sizeof(Word) - bytes_of(type));
    constexpr std::make_signed_t<Word> infinity = infinity_bits(type) << shift;
    const Keys is_nan = bits_as<Keys>((values << 1) >> 1) > infinity;
    values = tie ? (op == Op::minloc ? a.values | b.values : a.values & b.values) : values;
    values = is_nan ? V{} + static_cast<Word>(nan_bits(type) << shift) : values;
  }
  return {values, (a_wins | (tie & a_is_earlier)) ? a.indices : b.indices};
}

template <Type type, Op op, std::size_t... I>
[[gnu::always_inline]] inline void reduce_located(std::byte* out, const std::byte* left,
                                                  const std::byte* right,
                                                  std::index_sequence<I...> /*lanes*/) {
  constexpr std::size_t n = sizeof...(I);
  using Word = Unsigned<element_bytes(type, op) / 2>;
  using V = Vector<Word, n>;
  constexpr int value_shift = 8 * (sizeof(Word) - bytes_of(type));
  constexpr int index_shift = 8 * (sizeof(Word) - sizeof(std::int32_t));
  const auto split = [](const std::byte* from) __attribute__((always_inline)) {
    const V low = load<V>(from);
    const V high = load<V>(from + sizeof(V));
    return Pairs<V>{__builtin_shufflevector(low, high, (2 * I)...) << value_shift,
                    __builtin_shufflevector(low, high, (2 * I + 1)...) << index_shift};
  };
  const Pairs<V> result = combine_pairs<type, op>(split(left), split(right));
  const V values = result.values >> value_shift;
  const V indices = result.indices >> index_shift;
  store<V>(out, __builtin_shufflevector(values, indices, (I / 2 + I % 2 * n)...));
  store<V>(out + sizeof(V), __builtin_shufflevector(values, indices, ((n + I) / 2 + (n + I) % 2 * n)...));
}

/// Reduces N elements, reading them all before it writes any.
template <Type type, Op op, std::size_t N>
[[gnu::always_inline]] inline void reduce(std::byte* out, const std::byte* left, const std::byte* right) {
  using Word = Unsigned<bytes_of(type)>;
  if constexpr (op != combining_op(op)) {
    reduce<type, combining_op(op), N>(out, left, right);
  } else if constexpr (is_located(op)) {
    reduce_located<type, op>(out, left, right, std::make_index_sequence<N>());
  } else if constexpr (!is_floating(type)) {
    constexpr bool sign_matters = is_signed_integer(type) && (op == Op::min || op == Op::max);
    using V = Vector<std::conditional_t<sign_matters, std::make_signed_t<Word>, Word>, N>;
    store(out, combine_integers<op>(load<V>(left), load<V>(right)));
  } else if constexpr (sizeof(Word) == 2) {
    using V = Vector<Word, N>;
    store(out,
          narrow<type, N>(combine_floats<op>(widen<type, N>(load<V>(left)), widen<type, N>(load<V>(right)))));
  } else {
    using V = Vector<std::conditional_t<type == Type::f32, float, double>, N>;
    store(out, combine_floats<op>(load<V>(left), load<V>(right)));
  }
}

/// How many elements fill a vector while they are being combined.
constexpr std::size_t lane_count(Type type, Op op) {
  if (is_located(op)) return 2 * vector_bytes / element_bytes(type, op);
  return vector_bytes / (type == Type::f16 || type == Type::bf16 ? sizeof(float) : bytes_of(type));
}

}  // namespace lanes

/// Sets `out[i]` to `left[i]` combined with `right[i]`. `out` is `left`, or `right`, or overlaps neither.
/// The buffers need no alignment, and may be null if `count` is 0.
template <Type type, Op op>
[[gnu::always_inline]] inline void reduce_run(void* out, const void* left, const void* right,
                                              std::size_t count) {
  static_assert(makes_sense(type, op), "this operator is for integers");
  constexpr std::size_t bytes = element_bytes(type, op);
  constexpr std::size_t width = lanes::lane_count(type, op);
  auto* to = static_cast<std::byte*>(out);
  const auto* a = static_cast<const std::byte*>(left);
  const auto* b = static_cast<const std::byte*>(right);
  const std::size_t body_end = count / width * width * bytes;
  for (std::size_t at = 0; at != body_end; at += width * bytes) {
    lanes::reduce<type, op, width>(to + at, a + at, b + at);
  }
  for (std::size_t at = body_end; at != count * bytes; at += bytes) {
    lanes::reduce<type, op, 1>(to + at, a + at, b + at);
  }
}

}  // namespace tutti

#pragma GCC diagnostic pop
