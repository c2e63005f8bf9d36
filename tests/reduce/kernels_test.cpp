// Every kernel of every instruction set that this CPU has, against scalar arithmetic.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "runtime/reduce/instruction_set.hpp"
#include "runtime/reduce/reduction.hpp"

namespace tutti::runtime {
namespace {

using Bytes = std::vector<unsigned char>;
using Bits = std::uint64_t;

/// An element whose value is given by its bits.
struct Item {
  Bits bits = 0;
  std::int32_t index = 0;
};

/// A binary floating-point format, worked by its definition.
struct Format {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] Bits sign() const { return Bits{1} << (exponent_bits + fraction_bits); }
  [[nodiscard]] Bits hidden() const { return Bits{1} << fraction_bits; }
  [[nodiscard]] Bits infinity() const { return sign() - hidden(); }
  [[nodiscard]] Bits nan() const { return infinity() | hidden() / 2; }
  [[nodiscard]] int lowest_place() const { return 2 - (1 << (exponent_bits - 1)) - fraction_bits; }

  [[nodiscard]] double decode(Bits bits) const {
    const Bits magnitude = bits & (sign() - 1);
    if (magnitude > infinity()) return NAN;
    const Bits scale = std::max<Bits>(magnitude / hidden(), 1) - 1;
    const double value = magnitude == infinity()
                             ? INFINITY
                             : std::ldexp(static_cast<double>(magnitude - scale * hidden()),
                                          lowest_place() + static_cast<int>(scale));
    return (bits & sign()) != 0 ? -value : value;
  }

  [[nodiscard]] Bits encode(double value) const {
    if (std::isnan(value)) return nan();
    const Bits minus = std::signbit(value) ? sign() : 0;
    if (value == 0 || std::isinf(value)) return minus | (value == 0 ? 0 : infinity());
    const int place = std::max(std::ilogb(value) - fraction_bits, lowest_place());
    const auto units = static_cast<Bits>(std::nearbyint(std::ldexp(std::abs(value), -place)));
    return minus | std::min((place - lowest_place()) * hidden() + units, infinity());
  }
};

Format format_of(Type type) {
  if (type == Type::f16) return {5, 10};
  if (type == Type::bf16) return {8, 7};
  return type == Type::f32 ? Format{8, 23} : Format{11, 52};
}

Item expected_float(Type type, Op op, Item a, Item b) {
  const Format format = format_of(type);
  const double x = format.decode(a.bits);
  const double y = format.decode(b.bits);
  if (op == Op::sum || op == Op::avg || op == Op::prod) {
    const double exact = op == Op::prod ? x * y : x + y;
    const Format computed_in = format_of(type == Type::f64 ? Type::f64 : Type::f32);
    return {format.encode(computed_in.decode(computed_in.encode(exact)))};
  }
  const bool lowest = op == Op::min || op == Op::minloc;
  const std::int32_t earlier = std::min(a.index, b.index);
  if (std::isnan(x) && std::isnan(y)) return {format.nan(), earlier};
  if (std::isnan(x) || std::isnan(y)) return {format.nan(), std::isnan(x) ? a.index : b.index};
  if (x == y) return {std::signbit(x) == lowest ? a.bits : b.bits, earlier};
  return (x < y) == lowest ? a : b;
}

Item expected_integer(Type type, Op op, Item a, Item b) {
  const Bits x = a.bits;
  const Bits y = b.bits;
  switch (op) {
    case Op::sum:
    case Op::avg: return {x + y};
    case Op::prod: return {x * y};
    case Op::land: return {x != 0 && y != 0 ? 1U : 0U};
    case Op::lor: return {x != 0 || y != 0 ? 1U : 0U};
    case Op::lxor: return {(x != 0) != (y != 0) ? 1U : 0U};
    case Op::band: return {x & y};
    case Op::bor: return {x | y};
    case Op::bxor: return {x ^ y};
    default: break;
  }
  if (x == y) return {x, std::min(a.index, b.index)};
  const Bits bias = name_of(type)[0] == 'i' ? Bits{1} << (8 * bytes_of(type) - 1) : 0;
  return ((x ^ bias) < (y ^ bias)) == (op == Op::min || op == Op::minloc) ? a : b;
}

void append(Bytes& bytes, Type type, Op op, Item item, unsigned char padding) {
  const std::size_t at = bytes.size();
  bytes.resize(at + element_bytes(type, op), padding);
  std::memcpy(&bytes[at], &item.bits, bytes_of(type));
  if (is_located(op)) std::memcpy(&bytes[at + std::max<std::size_t>(bytes_of(type), 4)], &item.index, 4);
}

/// Operands and results, after `skip` bytes that put them off any vector's alignment.
struct Table {
  Type type;
  Op op;
  std::size_t skip = bytes_of(type);
  Bytes left = Bytes(skip);
  Bytes right = Bytes(skip);
  Bytes results = Bytes(skip);
  std::size_t count = 0;

  void add(Item a, Item b) {
    append(left, type, op, a, 0xa5);
    append(right, type, op, b, 0x5e);
    append(results, type, op, (is_floating(type) ? expected_float : expected_integer)(type, op, a, b), 0);
    ++count;
  }
};

/// The values at the edges of the type, and as many seeded random ones.
std::vector<Bits> samples(Type type) {
  const Bits sign = Bits{1} << (8 * bytes_of(type) - 1);
  std::vector<Bits> values{0, 1, 2, 5, sign - 1, sign / 2};
  if (is_floating(type)) {
    const Format format = format_of(type);
    values.insert(values.end(),
                  {format.hidden() - 1, format.hidden(), format.infinity() - 1, format.infinity(),
                   format.infinity() + 1, format.nan(), format.encode(1), format.encode(1) + 1,
                   format.encode(0.5), format.encode(1.5), format.encode(256)});
  }
  for (Bits state = 1; values.size() < 28;) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    values.push_back((state >> 1) >> (64 - 8 * bytes_of(type)));
  }
  for (const Bits value : std::vector(values)) values.push_back(value | sign);
  return values;
}

/// Runs over the table in calls of `chunk` elements, and says whether all came out right.
bool gives_results(Kernel kernel, const Table& table, std::size_t chunk, Bytes& out, const Bytes& left,
                   const Bytes& right) {
  for (std::size_t i = 0; i < table.count; i += chunk) {
    const std::size_t at = table.skip + i * element_bytes(table.type, table.op);
    kernel(&out[at], &left[at], &right[at], std::min(chunk, table.count - i), nullptr);
  }
  return out == table.results;
}

void check_table(const Table& table) {
  for (const InstructionSet& set : usable_instruction_sets()) {
    for (const std::size_t chunk : {std::size_t{1}, std::size_t{33}, table.count}) {
      INFO(std::string(set.name), " ", std::string(name_of(table.type)), " ", std::string(name_of(table.op)),
           " in runs of ", chunk);
      const Kernel kernel = set.find_kernel(table.type, table.op);
      Bytes out(table.results.size());
      CHECK(gives_results(kernel, table, chunk, out, table.left, table.right));
      out = table.left;
      CHECK(gives_results(kernel, table, chunk, out, out, table.right));
      out = table.left;
      CHECK(gives_results(kernel, table, chunk, out, table.right, out));
      kernel(nullptr, nullptr, nullptr, 0, nullptr);
    }
  }
}

template <class T>
std::vector<T> reduced(Type type, Op op, std::vector<T> left, const std::vector<T>& right) {
  find_kernel(type, op)(left.data(), left.data(), right.data(), left.size(), nullptr);
  return left;
}

/// Whether a vector's worth and a tail of `a` combined with `b` all give `result`.
template <class T>
bool gives(Type type, Op op, T a, T b, T result) {
  return reduced(type, op, std::vector(33, a), std::vector(33, b)) == std::vector(33, result);
}

TEST_CASE("every type and operator matches scalar arithmetic, in place and with its sides swapped") {
  int pairs = 0;
  for (int i = 0; i < compiler::type_count * compiler::op_count; ++i) {
    Table table{static_cast<Type>(i / compiler::op_count), static_cast<Op>(i % compiler::op_count)};
    if (find_kernel(table.type, table.op) == nullptr) continue;
    ++pairs;
    const std::vector<Bits> values = samples(table.type);
    for (const Bits a : values) {
      for (const Bits b : values) table.add({a, static_cast<std::int32_t>(table.count % 5) - 2}, {b, 0});
    }
    check_table(table);
  }
  CHECK(pairs == 8 * 13 + 4 * 7);
}

TEST_CASE("every 16-bit float is converted and rounded to nearest even") {
  for (const Type type : {Type::f16, Type::bf16}) {
    Table table{type, Op::prod};
    for (Bits bits = 0; bits <= 0xffff; ++bits) {
      table.add({bits}, {format_of(type).encode(0.75)});
      table.add({bits}, {format_of(type).encode(1.5)});
    }
    check_table(table);
  }
}

TEST_CASE("a kernel writes nothing past its count") {
  for (std::size_t count = 0; count < 70; ++count) {
    Bytes bytes(100, 1);
    find_kernel(Type::u8, Op::sum)(bytes.data(), bytes.data(), bytes.data(), count, nullptr);
    Bytes expected(count, 2);
    expected.resize(100, 1);
    CHECK(bytes == expected);
  }
}

TEST_CASE("the minimum of 0 and the largest unsigned value is 0") {
  CHECK(gives<std::uint8_t>(Type::u8, Op::min, 0, UINT8_MAX, 0));
  CHECK(gives<std::uint16_t>(Type::u16, Op::min, 0, UINT16_MAX, 0));
  CHECK(gives<std::uint32_t>(Type::u32, Op::min, 0, UINT32_MAX, 0));
  CHECK(gives<std::uint64_t>(Type::u64, Op::min, 0, UINT64_MAX, 0));
}

TEST_CASE("sums wrap and don't saturate") { CHECK(gives<std::uint8_t>(Type::u8, Op::sum, 5, 253, 2)); }

TEST_CASE("NaN wins and is canonical, and -0 is below +0") {
  constexpr auto one = std::bit_cast<std::uint32_t>(1.0F);
  constexpr auto minus_zero = std::bit_cast<std::uint32_t>(-0.0F);
  CHECK(gives<std::uint32_t>(Type::f32, Op::max, 0xffc0'0123, one, 0x7fc0'0000));
  CHECK(gives<std::uint32_t>(Type::f32, Op::max, minus_zero, 0, 0));
  CHECK(gives<std::uint32_t>(Type::f32, Op::min, 0, minus_zero, minus_zero));
}

TEST_CASE("bf16 rounds after each sum: (256 + 1) + 1 is 256, and 256 + (1 + 1) is 258") {
  CHECK(gives<std::uint16_t>(Type::bf16, Op::sum, 0x4380, 0x3f80, 0x4380));
  CHECK(gives<std::uint16_t>(Type::bf16, Op::sum, 0x4380, 0x4000, 0x4381));
}

TEST_CASE("an average of integers is rounded toward zero, even by a divisor that the type can't hold") {
  for (const InstructionSet& set : usable_instruction_sets()) {
    std::vector<std::int8_t> sums{-7, 7, -128, 99};
    set.find_divider(Type::i8)(sums.data(), 3, 2);
    CHECK(sums == std::vector<std::int8_t>{-3, 3, -64, 99});
    set.find_divider(Type::i8)(sums.data(), 4, 256);
    CHECK(sums == std::vector<std::int8_t>(4, 0));
  }
}

TEST_CASE("minloc works on `Located`, and the lower index wins a tie") {
  const auto pairs = reduced<Located<double>>(Type::f64, Op::minloc, {{2, 7}, {1, 7}}, {{2, 3}, {4, 3}});
  CHECK((pairs[0].value == 2 && pairs[0].index == 3));
  CHECK((pairs[1].value == 1 && pairs[1].index == 7));
  CHECK(element_bytes(Type::i16, Op::maxloc) == sizeof(Located<std::int16_t>));
}

TEST_CASE("names lead back to their types and operators") {
  for (int i = 0; i < compiler::type_count; ++i)
    CHECK(compiler::type_named(name_of(static_cast<Type>(i))) == static_cast<Type>(i));
  for (int i = 0; i < compiler::op_count; ++i)
    CHECK(compiler::op_named(name_of(static_cast<Op>(i))) == static_cast<Op>(i));
  CHECK(compiler::type_named("double") == Type::f64);
  CHECK(!compiler::type_named("f128"));
  CHECK((find_kernel(Type::f32, Op::bxor) == nullptr));
  CHECK((find_kernel(static_cast<Type>(200), Op::sum) == nullptr));
}

}  // namespace
}  // namespace tutti::runtime
