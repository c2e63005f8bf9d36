// Element types and built-in operators. Freestanding, because generated code includes it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti {

enum class Type : std::uint8_t { i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64 };

/// The logical and bitwise operators are for integers. `minloc` and `maxloc` work on `Located` elements.
/// `avg` is `sum`, divided at the end by the number of ranks in it.
enum class Op : std::uint8_t { sum, prod, min, max, land, lor, lxor, band, bor, bxor, minloc, maxloc, avg };

/// A new operator goes at the end and is named here. What has yet to learn of it then fails to compile.
inline constexpr Op last_op = Op::avg;

/// An IEEE 754 half-precision number.
struct Float16 {
  std::uint16_t bits;
};

/// The upper half of a `float`.
struct BFloat16 {
  std::uint16_t bits;
};

/// A value and where it came from. Among equal values, the lower index wins.
template <class T>
struct Located {
  T value;
  std::int32_t index;
};

/// Sets `out[i]` to `left[i]` combined with `right[i]` for each of `count` elements. `out` is `left`, or
/// `right`, or overlaps neither.
using Kernel = void (*)(void* out, const void* left, const void* right, std::size_t count, void* context);

}  // namespace tutti
