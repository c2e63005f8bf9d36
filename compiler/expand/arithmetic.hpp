// Integer operations as the language defines them: division rounds down, and overflow is a fault.
#pragma once

#include "compiler/expand/budget.hpp"

namespace tutti::compiler::evaluation {

[[noreturn]] inline void overflow(Integer a, std::string_view sign, Integer b) {
  fail(Code::range, "overflow: {} {} {} does not fit in a 64-bit integer", a, sign, b);
}

inline Integer add(Integer a, Integer b) {
  Integer result = 0;
  if (__builtin_add_overflow(a, b, &result)) overflow(a, "+", b);
  return result;
}

inline Integer subtract(Integer a, Integer b) {
  Integer result = 0;
  if (__builtin_sub_overflow(a, b, &result)) overflow(a, "-", b);
  return result;
}

inline Integer multiply(Integer a, Integer b) {
  Integer result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow(a, "*", b);
  return result;
}

inline Integer divide(Integer a, Integer b) {
  if (b == 0) fail(Code::range, "division by zero: {} / 0", a);
  if (b == -1 && a == INT64_MIN) overflow(a, "/", b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

inline Integer modulo(Integer a, Integer b) {
  if (a >= 0 && a < b) return a;
  if (b == 0) fail(Code::range, "division by zero: {} % 0", a);
  if (b == -1) return 0;
  const Integer rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

inline Integer shift_right(Integer a, Integer bits) {
  if (bits < 0 || bits > 63) fail(Code::range, "a shift takes 0 to 63 bits, not {}", bits);
  return a >> bits;
}

inline Integer shift_left(Integer a, Integer bits) {
  if (a > shift_right(INT64_MAX, bits) || a < shift_right(INT64_MIN, bits)) overflow(a, "<<", bits);
  return a << bits;
}

inline Integer power(Integer base, Integer exponent) {
  if (exponent < 0) fail(Code::range, "an exponent can't be negative: {} ** {}", base, exponent);
  Integer result = 1;
  for (Integer square = base, rest = exponent; rest > 0; rest /= 2) {
    if ((rest % 2 == 1 && __builtin_mul_overflow(result, square, &result)) ||
        (rest > 1 && __builtin_mul_overflow(square, square, &square))) {
      overflow(base, "**", exponent);
    }
  }
  return result;
}

}  // namespace tutti::compiler::evaluation
