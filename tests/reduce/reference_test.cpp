// The reference's data must be exact in any order, and must show the faults that a schedule can have.
#include "tools/command/bench/reference.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "runtime/reduce/reduction.hpp"

namespace tutti::bench {
namespace {

using Bytes = std::vector<std::byte>;
using dsl::Kind;

Bytes input_of(const Problem& problem, int rank) {
  Bytes input(input_bytes(problem));
  fill_input(problem, rank, input.data());
  return input;
}

Bytes row_of(const Problem& problem, const Bytes& buffer, int row) {
  const std::byte* start = buffer.data() + row * row_bytes(problem);
  return {start, start + row_bytes(problem)};
}

Bytes combined(const Problem& problem, const std::vector<int>& ranks, int row = 0) {
  Bytes result = row_of(problem, input_of(problem, ranks[0]), row);
  for (std::size_t i = 1; i < ranks.size(); ++i) {
    const Bytes operand = row_of(problem, input_of(problem, ranks[i]), row);
    runtime::find_kernel(problem.type, problem.op)(result.data(), result.data(), operand.data(),
                                                   problem.count, nullptr);
  }
  if (const compiler::Divider divide = runtime::built_in_reduction(problem.type, problem.op).divider)
    divide(result.data(), problem.count, ranks.size());
  return result;
}

std::size_t wrong_in(const Problem& problem, int rank, const Bytes& output) {
  REQUIRE(output.size() == output_bytes(problem));
  return count_wrong(problem, rank, output.data());
}

void check_reduction(const Problem& problem) {
  INFO(std::string(runtime::name_of(problem.type)), " ", std::string(runtime::name_of(problem.op)), " on ",
       problem.size);
  std::vector<int> ranks(problem.size);
  std::iota(ranks.begin(), ranks.end(), 0);
  CHECK(wrong_in(problem, 0, combined(problem, ranks)) == 0);
  std::ranges::reverse(ranks);
  CHECK(wrong_in(problem, 0, combined(problem, ranks)) == 0);
  if (problem.size == 1) return;
  if (problem.op == Op::sum || problem.op == Op::prod || problem.op == Op::lxor || problem.op == Op::bxor) {
    std::vector<int> doubled = ranks;
    doubled.push_back(1);
    CHECK(wrong_in(problem, 0, combined(problem, doubled)) > 0);
  }
  ranks.pop_back();
  CHECK(wrong_in(problem, 0, combined(problem, ranks)) > 0);
}

TEST_CASE("reductions are exact in any order, and show a missing or doubled rank") {
  for (int i = 0; i < compiler::type_count * compiler::op_count; ++i) {
    const auto type = static_cast<Type>(i / compiler::op_count);
    const auto op = static_cast<Op>(i % compiler::op_count);
    if (!makes_sense(type, op)) continue;
    for (const int size : {1, 3, 64}) check_reduction({Kind::allreduce, type, op, 1000, size});
  }
  check_reduction({Kind::allreduce, Type::bf16, Op::sum, 100, 300});
}

TEST_CASE("each kind expects the right rows") {
  Problem problem{Kind::scan, Type::i32, Op::sum, 5000, 3, 2};
  CHECK(wrong_in(problem, 1, combined(problem, {0, 1})) == 0);
  problem.kind = Kind::exscan;
  CHECK(wrong_in(problem, 2, combined(problem, {0, 1})) == 0);
  CHECK(count_wrong(problem, 0, nullptr) == 0);
  problem.kind = Kind::reduce_scatter;
  CHECK(wrong_in(problem, 1, combined(problem, {0, 1, 2}, 1)) == 0);
  CHECK(wrong_in(problem, 1, combined(problem, {0, 1, 2}, 2)) == 5000);
  problem.kind = Kind::scatter;
  CHECK(wrong_in(problem, 1, combined(problem, {2}, 1)) == 0);
  for (const Kind kind : {Kind::gather, Kind::allgather, Kind::alltoall}) {
    problem.kind = kind;
    Bytes output;
    for (int rank = 0; rank < 3; ++rank) {
      const Bytes row = combined(problem, {rank}, kind == Kind::alltoall ? 2 : 0);
      output.insert(output.end(), row.begin(), row.end());
    }
    CHECK(wrong_in(problem, 2, output) == 0);
    output.back() ^= std::byte{1};
    CHECK(wrong_in(problem, 2, output) == 1);
  }
}

TEST_CASE("an output that was never written, or is from the round before, is wrong") {
  Problem problem{Kind::bcast, Type::u64, Op::sum, 10, 3, 1};
  Bytes output(output_bytes(problem));
  fill_output(problem, 0, output.data());
  CHECK(wrong_in(problem, 0, output) == 10);
  fill_output(problem, 1, output.data());
  CHECK(wrong_in(problem, 0, output) == 0);
  ++problem.round;
  CHECK(wrong_in(problem, 0, output) == 10);
}

}  // namespace
}  // namespace tutti::bench
