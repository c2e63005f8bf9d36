// Runs the task lists of all ranks on symbolic data.
#pragma once

#include <span>

#include "compiler/backends/tasks/tasks.hpp"
#include "compiler/verify/simulation.hpp"

namespace tutti::compiler {

struct ListedRank {
  const SimulatedRank* source = nullptr;
  Overlap overlap = Overlap::none;
  std::shared_ptr<const Plan> plan;
  TaskList list;  ///< For elements of one byte.
};

/// For rows of `count` elements. Throws `Fault` and `OverLimit`.
void replay_tasks(std::span<const ListedRank> ranks, std::uint64_t count, Terms& terms,
                  const dsl::Location& definition, Meter& meter);

}  // namespace tutti::compiler
