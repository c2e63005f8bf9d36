// Walking a schedule's steps and runs, and keeping a value for each block that it names.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/ir/schedule.hpp"

namespace tutti::compiler {

constexpr bool is_message(Action action) {
  return action == Action::send || action == Action::recv || action == Action::reduce;
}

constexpr bool is_reduction(Action action) { return action == Action::reduce || action == Action::combine; }

constexpr Run slice(Run run, std::int64_t offset, std::int64_t count) {
  return {run.first + offset, static_cast<std::int32_t>(count), run.buffer};
}

/// Of the run's first block.
inline std::string block_name(const Schedule& schedule, Run run) {
  return block_name(schedule, run.buffer, run.first);
}

/// How many blocks `input` or `output` has.
std::int64_t buffer_blocks(const Schedule& schedule, Buffer buffer);

/// The rank whose row the run begins in, or is as long as when each row has its own length.
std::int64_t row_number(const Schedule& schedule, Run run);

/// The memory that an in-place call's buffers share, under each of its two names.
struct SharedMemory {
  Run input;
  Run output;
  Buffer name;  ///< The one that an optimized schedule uses.

  /// The same memory under `name`.
  [[nodiscard]] Run renamed(Run run) const;
};

SharedMemory shared_memory(const Schedule& schedule, Overlap overlap);

/// One past the last transfer of the step that begins at `first`.
inline std::size_t step_end(const Schedule& schedule, std::size_t first) {
  const std::vector<Transfer>& transfers = schedule.transfers;
  std::size_t end = first;
  while (end < transfers.size() && transfers[end].step == transfers[first].step) ++end;
  return end;
}

/// Calls `visit(span of transfers)` for each step.
template <typename ScheduleRef, typename Visit>
void for_each_step(ScheduleRef& schedule, Visit visit) {
  for (std::size_t first = 0; first < schedule.transfers.size();) {
    const std::size_t end = step_end(schedule, first);
    visit(std::span(schedule.transfers).subspan(first, end - first));
    first = end;
  }
}

/// Calls `visit(run)` for each run that is read or written.
template <typename ScheduleRef, typename Visit>
void for_each_run(ScheduleRef& schedule, Visit visit) {
  for (auto& transfer : schedule.transfers) {
    for (auto& run : transfer.from) visit(run);
    for (auto& run : transfer.to) visit(run);
  }
}

/// Cuts two lists of blocks into equally long runs, and calls `visit(left, right)` until either list ends.
template <typename Visit>
void for_each_pair(const Blocks& left, const Blocks& right, Visit visit) {
  std::int64_t left_done = 0;
  std::int64_t right_done = 0;
  for (auto l = left.begin(), r = right.begin(); l != left.end() && r != right.end();) {
    const std::int64_t count = std::min(l->count - left_done, r->count - right_done);
    visit(slice(*l, left_done, count), slice(*r, right_done, count));
    left_done = (left_done + count) % l->count;
    right_done = (right_done + count) % r->count;
    if (left_done == 0) ++l;
    if (right_done == 0) ++r;
  }
}

/// Calls `visit(offset, count)` for each longest stretch of offsets below `total` at which `chosen` holds.
template <typename Chosen, typename Visit>
void for_each_stretch(std::int64_t total, Chosen chosen, Visit visit) {
  for (std::int64_t first = 0; first < total; ++first) {
    std::int64_t end = first;
    while (end < total && chosen(end)) ++end;
    if (end > first) visit(first, end - first);
    first = end;
  }
}

/// Numbers the blocks that a schedule names, and those in `extra`, closely from 0, however far apart they
/// lie. The blocks of a named run get consecutive numbers.
class BlockIndex {
 public:
  explicit BlockIndex(const Schedule& schedule, std::span<const Run> extra = {});

  [[nodiscard]] std::size_t size() const { return size_; }

  /// The number of the run's first block.
  [[nodiscard]] std::size_t operator()(Run run) const {
    const auto& islands = islands_[static_cast<std::size_t>(run.buffer)];
    const auto island = std::partition_point(islands.begin(), islands.end() - 1,
                                             [&](const Island& other) { return other.end <= run.first; });
    return island->number + static_cast<std::size_t>(run.first - island->first);
  }

 private:
  struct Island {
    std::int64_t first;
    std::int64_t end;
    std::size_t number;
  };
  using Islands = boost::container::small_vector<Island, 1>;

  static Islands merged(Islands islands);

  std::array<Islands, 3> islands_;
  std::size_t size_ = 0;
};

/// A value for each block of a `BlockIndex`.
template <typename Value>
class BlockTable {
 public:
  explicit BlockTable(const Schedule& schedule, Value initial = {}, std::span<const Run> extra = {})
      : index_(schedule, extra), values_(index_.size(), initial) {}

  std::span<Value> operator[](Run run) {
    return {&values_[index_(run)], static_cast<std::size_t>(run.count)};
  }
  std::span<const Value> operator[](Run run) const {
    return {&values_[index_(run)], static_cast<std::size_t>(run.count)};
  }

  void fill(Run run, Value value) { std::fill_n(&values_[index_(run)], run.count, value); }
  void fill(const Blocks& blocks, Value value) {
    for (const Run run : blocks) fill(run, value);
  }

  [[nodiscard]] bool all_equal(Run run, Value value) const {
    const std::span<const Value> values = (*this)[run];
    return std::all_of(values.begin(), values.end(), [&](Value other) { return other == value; });
  }

  [[nodiscard]] bool contains(const Blocks& blocks, Value value) const {
    return std::any_of(blocks.begin(), blocks.end(), [&](Run run) {
      const std::span<const Value> values = (*this)[run];
      return std::find(values.begin(), values.end(), value) != values.end();
    });
  }

 private:
  BlockIndex index_;
  std::vector<Value> values_;
};

}  // namespace tutti::compiler
