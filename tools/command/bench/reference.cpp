#include "tools/command/bench/reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tutti/operators.hpp>
#include <vector>

namespace tutti::bench {
namespace {

using dsl::Kind;

/// A row repeats after this many elements, so long rows are filled and checked at the speed of memory. It is
/// a prime, so that a misplaced piece or chunk is unlikely to land on a repeat.
constexpr std::size_t period = 4099;

/// The first `period` elements of a row, or all of a shorter one.
using Pattern = std::vector<std::byte>;

struct Element {
  std::uint64_t integer = 0;  ///< Only the type's own low bits count.
  double real = 0;
  std::int32_t index = 0;
};

/// One row of the inputs of consecutive ranks, to be combined.
struct Origin {
  int first_rank = 0;
  int last_rank = 0;
  std::int64_t row = 0;
};

/// What a value may depend on.
struct Draw {
  std::uint64_t random;  ///< Differs from rank to rank.
  std::uint64_t turn;  ///< The rank's place in a rotation of the group that differs from element to element.
  std::uint64_t size;
};

std::uint64_t mix(std::uint64_t state, std::uint64_t value) {
  std::uint64_t x = (state ^ value) + 0x9e37'79b9'7f4a'7c15;
  x = (x ^ (x >> 30)) * 0xbf58'476d'1ce4'e5b9;
  x = (x ^ (x >> 27)) * 0x94d0'49bb'1331'11eb;
  return x ^ (x >> 31);
}

bool reduces(const Problem& problem) { return dsl::traits(problem.kind).reduces; }

std::size_t stride(const Problem& problem) {
  return reduces(problem) ? element_bytes(problem.type, problem.op) : bytes_of(problem.type);
}

/// Bits of precision, the hidden one included.
int precision(Type type) {
  if (type == Type::f16) return 11;
  if (type == Type::bf16) return 8;
  return type == Type::f32 ? 24 : 53;
}

double draw_real(Type type, Op op, const Draw& draw) {
  const double sign = draw.random >> 63 != 0 ? -1 : 1;
  const std::uint64_t exact_up_to = std::uint64_t{1} << precision(type);
  if (op == Op::prod) {
    // One factor has a fraction, and few enough are not 1 that f16 can't overflow or go subnormal.
    if (draw.turn == 0) return sign * (1 + static_cast<double>(1 + draw.random % 63) / 64);
    return draw.turn > 13 ? sign : sign * (draw.random % 2 == 0 ? 2 : 0.5);
  }
  if (op != Op::sum && op != Op::avg) return sign * static_cast<double>(1 + draw.random % exact_up_to);
  // The magnitudes add up to an exact integer. Past that many ranks, they take turns to give 0.
  if (draw.turn >= exact_up_to) return 0;
  return sign * static_cast<double>(1 + draw.random % std::max<std::uint64_t>(exact_up_to / draw.size, 1));
}

std::uint64_t draw_integer(Op op, const Draw& draw) {
  const std::uint64_t truth = draw.random | 2;
  const bool coin = draw.random >> 63 != 0;
  // With `and` and `or`, random operands would soon hide each other, so the ranks take turns to decide.
  switch (op) {
    case Op::prod: return draw.random | 1;
    case Op::land: return draw.turn == 0 && coin ? 0 : truth;
    case Op::lor: return draw.turn == 0 && coin ? truth : 0;
    case Op::lxor: return coin ? truth : 0;
    case Op::band: return draw.turn < 2 ? draw.random : ~std::uint64_t{0};
    case Op::bor: return draw.turn < 2 ? draw.random : 0;
    default: return draw.random;
  }
}

Element draw_element(const Problem& problem, const Draw& draw) {
  if (is_located(problem.op)) {
    // Few values, so that there are ties.
    const std::int64_t value = static_cast<std::int64_t>(draw.random % 7) - 3;
    return {static_cast<std::uint64_t>(value), static_cast<double>(value),
            static_cast<std::int32_t>(draw.random >> 33)};
  }
  if (is_floating(problem.type)) return {.real = draw_real(problem.type, problem.op, draw)};
  return {.integer = draw_integer(problem.op, draw)};
}

std::uint64_t top_aligned(Type type, const Element& element) {
  return element.integer << (64 - 8 * bytes_of(type));
}

bool less(Type type, const Element& a, const Element& b) {
  if (is_floating(type)) return a.real < b.real;
  const std::uint64_t x = top_aligned(type, a);
  const std::uint64_t y = top_aligned(type, b);
  return is_signed_integer(type) ? static_cast<std::int64_t>(x) < static_cast<std::int64_t>(y) : x < y;
}

Element combine(Type type, Op op, const Element& a, const Element& b) {
  const bool a_true = top_aligned(type, a) != 0;
  const bool b_true = top_aligned(type, b) != 0;
  const Element& earlier = a.index < b.index ? a : b;
  switch (op) {
    case Op::sum:
    case Op::avg: return {a.integer + b.integer, a.real + b.real};
    case Op::prod: return {a.integer * b.integer, a.real * b.real};
    case Op::land: return {a_true && b_true ? 1U : 0U};
    case Op::lor: return {a_true || b_true ? 1U : 0U};
    case Op::lxor: return {a_true != b_true ? 1U : 0U};
    case Op::band: return {a.integer & b.integer};
    case Op::bor: return {a.integer | b.integer};
    case Op::bxor: return {a.integer ^ b.integer};
    case Op::min:
    case Op::max:
    case Op::minloc:
    case Op::maxloc: break;
  }
  if (!less(type, a, b) && !less(type, b, a)) return earlier;
  return less(type, a, b) == (op == Op::min || op == Op::minloc) ? a : b;
}

Element divide(Type type, const Element& sum, int divisor) {
  if (is_floating(type)) {
    int exponent = 0;
    const double fraction = std::frexp(sum.real / divisor, &exponent);
    return {.real = std::ldexp(std::nearbyint(std::ldexp(fraction, precision(type))),
                               exponent - precision(type))};
  }
  const std::size_t spare_bits = 64 - 8 * bytes_of(type);
  const std::uint64_t aligned = top_aligned(type, sum);
  if (!is_signed_integer(type)) return {(aligned >> spare_bits) / divisor};
  return {static_cast<std::uint64_t>((static_cast<std::int64_t>(aligned) >> spare_bits) / divisor)};
}

/// For a value that is zero or normal in the type, and needs no rounding.
std::uint64_t real_bits(Type type, double real) {
  if (type == Type::f64) return std::bit_cast<std::uint64_t>(real);
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(real));
  if (type == Type::f32) return single;
  if (type == Type::bf16 || real == 0) return single >> 16;
  int exponent = 0;
  const auto significand = static_cast<unsigned>(std::frexp(std::abs(real), &exponent) * 2048);
  return (real < 0 ? 0x8000U : 0U) | static_cast<unsigned>(exponent + 14) << 10 | (significand - 1024);
}

void write_element(const Problem& problem, const Element& element, std::byte* to) {
  const std::uint64_t bits =
      is_floating(problem.type) ? real_bits(problem.type, element.real) : element.integer;
  std::memcpy(to, &bits, bytes_of(problem.type));
  if (is_located(problem.op)) std::memcpy(to + stride(problem) / 2, &element.index, sizeof element.index);
}

Pattern make_pattern(const Problem& problem, const Origin& origin) {
  const std::size_t bytes = stride(problem);
  const auto size = static_cast<std::uint64_t>(problem.size);
  const std::uint64_t row_seed = mix(mix(0, problem.round), origin.row);
  Pattern pattern(std::min(problem.count, period) * bytes);
  for (std::size_t i = 0; i * bytes < pattern.size(); ++i) {
    const std::uint64_t seed = mix(row_seed, i);
    const auto draw = [&](int rank) { return Draw{mix(seed, rank), (seed % size + rank) % size, size}; };
    if (!reduces(problem)) {
      const std::uint64_t bits = draw(origin.first_rank).random;
      std::memcpy(&pattern[i * bytes], &bits, bytes);
      continue;
    }
    Element element = draw_element(problem, draw(origin.first_rank));
    for (int rank = origin.first_rank + 1; rank <= origin.last_rank; ++rank) {
      element = combine(problem.type, problem.op, element, draw_element(problem, draw(rank)));
    }
    if (problem.op == Op::avg)
      element = divide(problem.type, element, origin.last_rank - origin.first_rank + 1);
    write_element(problem, element, &pattern[i * bytes]);
  }
  return pattern;
}

Origin origin_of_result(const Problem& problem, int rank, int row) {
  switch (problem.kind) {
    case Kind::bcast: return {problem.root, problem.root, 0};
    case Kind::scan: return {0, rank, 0};
    case Kind::exscan: return {0, rank - 1, 0};
    case Kind::gather:
    case Kind::allgather: return {row, row, 0};
    case Kind::scatter: return {problem.root, problem.root, rank};
    case Kind::reduce_scatter: return {0, problem.size - 1, rank};
    case Kind::alltoall: return {row, row, rank};
    case Kind::reduce:
    case Kind::allreduce:
    case Kind::barrier:
    case Kind::fanin:
    case Kind::fanout: break;
  }
  return {0, problem.size - 1, 0};
}

/// Calls `visit(offset, bytes)` for each stretch of a buffer's row that is one repeat of `pattern`.
template <class Visit>
void for_each_repeat(const Problem& problem, int row, const Pattern& pattern, Visit visit) {
  const std::size_t bytes = row_bytes(problem);
  for (std::size_t at = 0; at < bytes; at += pattern.size()) {
    visit(row * bytes + at, std::min(pattern.size(), bytes - at));
  }
}

void fill_row(const Problem& problem, int row, const Pattern& pattern, void* buffer) {
  for_each_repeat(problem, row, pattern, [&](std::size_t offset, std::size_t bytes) {
    std::memcpy(static_cast<std::byte*>(buffer) + offset, pattern.data(), bytes);
  });
}

std::int64_t input_rows(const Problem& problem) {
  return dsl::row_count(dsl::traits(problem.kind).input, problem.size);
}

std::int64_t output_rows(const Problem& problem) {
  return dsl::row_count(dsl::traits(problem.kind).output, problem.size);
}

}  // namespace

std::size_t row_bytes(const Problem& problem) { return problem.count * stride(problem); }
std::size_t input_bytes(const Problem& problem) { return input_rows(problem) * row_bytes(problem); }
std::size_t output_bytes(const Problem& problem) { return output_rows(problem) * row_bytes(problem); }

void fill_input(const Problem& problem, int rank, void* input) {
  if (!dsl::has_input(problem.kind, rank, problem.root)) return;
  for (int row = 0; row < input_rows(problem); ++row) {
    fill_row(problem, row, make_pattern(problem, {rank, rank, row}), input);
  }
}

void fill_output(const Problem& problem, int rank, void* output) {
  if (!dsl::has_result(problem.kind, rank, problem.root)) return;
  for (int row = 0; row < output_rows(problem); ++row) {
    Pattern pattern = make_pattern(problem, origin_of_result(problem, rank, row));
    if (problem.kind != Kind::bcast || rank != problem.root) {
      for (std::byte& byte : pattern) byte = ~byte;
    }
    fill_row(problem, row, pattern, output);
  }
}

std::size_t count_wrong(const Problem& problem, int rank, const void* output) {
  if (!dsl::has_result(problem.kind, rank, problem.root)) return 0;
  const std::size_t element = stride(problem);
  std::size_t wrong = 0;
  for (int row = 0; row < output_rows(problem); ++row) {
    const Pattern pattern = make_pattern(problem, origin_of_result(problem, rank, row));
    for_each_repeat(problem, row, pattern, [&](std::size_t offset, std::size_t bytes) {
      const std::byte* actual = static_cast<const std::byte*>(output) + offset;
      if (std::memcmp(actual, pattern.data(), bytes) == 0) return;
      for (std::size_t at = 0; at < bytes; at += element) {
        if (std::memcmp(actual + at, &pattern[at], element) != 0) ++wrong;
      }
    });
  }
  return wrong;
}

}  // namespace tutti::bench
