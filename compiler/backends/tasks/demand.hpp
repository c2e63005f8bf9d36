// What the busiest rank of a group asks of a network card. Every rank works it out alike, so that all take a
// call, or refuse it, without a word to each other.
#pragma once

#include "compiler/backends/tasks/tasks.hpp"
#include "compiler/expand/expand.hpp"

namespace tutti::compiler {

/// Each figure is the highest on any rank, in place or not, in a call with one element in each block.
struct TaskDemand {
  std::uint64_t tasks = 0;
  std::uint64_t counters = 0;
  std::uint64_t reduced_blocks = 0;
  std::uint64_t longest_write = 0;  ///< In blocks.
  std::uint64_t pieces = 1;

  /// No rank has more tasks than this in a call whose rows have up to `count` elements.
  [[nodiscard]] std::uint64_t most_tasks(std::uint64_t count, std::uint64_t atomic_elements,
                                         bool is_floating) const;
  /// Nor a write of more elements than this.
  [[nodiscard]] std::uint64_t most_written(std::uint64_t count) const;
};

/// Stops at the first rank with more than `task_limit` tasks. The schedule must be sound for this case.
TaskDemand demand_of(const dsl::Definition& definition, const Case& group, bool uneven,
                     std::uint64_t task_limit);

}  // namespace tutti::compiler
