#include "tools/command/bench/workload.hpp"

#include <algorithm>

namespace tutti::bench {
namespace {

using compiler::Overlap;

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t guard_bytes = 64;
constexpr std::byte guard_value{0xa5};

}  // namespace

Overlap in_place_overlap(dsl::Kind kind, int rank, int root) {
  if (!dsl::has_input(kind, rank, root) || !dsl::has_result(kind, rank, root)) return Overlap::none;
  return dsl::traits(kind).input == dsl::traits(kind).output ? Overlap::at_start : Overlap::at_own_row;
}

Call call_for(const Problem& problem) {
  return {.kind = problem.kind,
          .type = problem.type,
          .op = problem.op,
          .root = problem.root,
          .count = problem.count};
}

Workload::Workload(const Problem& problem, int rank, bool in_place, bool stable)
    : problem_(problem),
      rank_(rank),
      overlap_(in_place ? in_place_overlap(problem.kind, rank, problem.root) : Overlap::none) {
  const std::size_t in = dsl::has_input(problem.kind, rank, problem.root) ? input_bytes(problem) : 0;
  const std::size_t out = dsl::has_result(problem.kind, rank, problem.root) ? output_bytes(problem) : 0;
  if (overlap_ == Overlap::none) {
    input_ = allocate(in, stable);
    output_ = allocate(out, stable);
    return;
  }
  input_ = output_ = allocate(std::max(in, out), stable);
  if (in != out) (in < out ? input_ : output_) += static_cast<std::size_t>(rank) * row_bytes(problem);
}

std::byte* Workload::allocate(std::size_t bytes, bool stable) {
  if (bytes == 0) return nullptr;
  Area& area = areas_.emplace_back();
  area.bytes = bytes;
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes < page_bytes ? guard_bytes : page_bytes, bytes + guard_bytes) != 0)
    throw std::bad_alloc();
  area.memory.reset(static_cast<std::byte*>(memory));
  std::fill_n(area.memory.get() + bytes, guard_bytes, guard_value);
  if (stable) area.registration = Registration(area.memory.get(), bytes);
  return area.memory.get();
}

Call Workload::call() const {
  Call call = call_for(problem_);
  call.input = input_;
  call.output = output_;
  return call;
}

void Workload::refill() {
  ++problem_.round;
  fill_output(problem_, rank_, output_);
  fill_input(problem_, rank_, input_);
}

std::size_t Workload::count_wrong() const {
  std::size_t wrong = bench::count_wrong(problem_, rank_, output_);
  for (const Area& area : areas_) {
    const std::byte* end = area.memory.get() + area.bytes + guard_bytes;
    wrong += guard_bytes - static_cast<std::size_t>(std::count(end - guard_bytes, end, guard_value));
  }
  return wrong;
}

}  // namespace tutti::bench
