#include "compiler/backends/tasks/demand.hpp"

#include <algorithm>

#include "compiler/lower/lower.hpp"

namespace tutti::compiler {
namespace {

__extension__ using Wide = unsigned __int128;

std::uint64_t saturated(Wide value) {
  return static_cast<std::uint64_t>(std::min<Wide>(value, TaskOptions::unlimited));
}
Wide rounded_up(Wide dividend, std::uint64_t divisor) { return (dividend + divisor - 1) / divisor; }

void add_list(TaskDemand& demand, const TaskList& list) {
  std::uint64_t reduced = 0;
  for (const TaskList::Task& task : list.tasks) {
    if (task.is_atomic()) {
      reduced += task.bytes;
    } else {
      demand.longest_write = std::max(demand.longest_write, task.bytes);
    }
  }
  demand.tasks = std::max<std::uint64_t>(demand.tasks, list.tasks.size());
  demand.counters = std::max<std::uint64_t>(demand.counters, list.totals.size());
  demand.reduced_blocks = std::max(demand.reduced_blocks, reduced);
}

}  // namespace

/// Lengths change a list in two ways only: a local task of no bytes is left out, and an atomic of n elements
/// is cut into at most 1 + n / `atomic_elements`.
std::uint64_t TaskDemand::most_tasks(std::uint64_t count, std::uint64_t atomic_elements,
                                     bool is_floating) const {
  constexpr int passes_for_nans = 3;
  return saturated(tasks + reduced_blocks * rounded_up(count, pieces) / atomic_elements +
                   (is_floating ? passes_for_nans * rounded_up(count, atomic_elements) : 0));
}

std::uint64_t TaskDemand::most_written(std::uint64_t count) const {
  return saturated(longest_write * rounded_up(count, pieces));
}

TaskDemand demand_of(const dsl::Definition& definition, const Case& group, bool uneven,
                     std::uint64_t task_limit) {
  TaskDemand demand;
  Expander expander(definition, group);
  for (int rank = 0; rank < group.size && demand.tasks <= task_limit; ++rank) {
    const Schedule written = std::get<Schedule>(expander.expand(rank));
    demand.pieces = written.pieces;
    std::vector<Overlap> overlaps = allowed_overlaps(definition.kind, rank, group.root, uneven);
    overlaps.push_back(Overlap::none);
    for (const Overlap overlap : overlaps) {
      Schedule schedule = written;
      optimize(schedule, {overlap, uneven});
      auto plan = std::make_shared<const Plan>(lower(schedule, {overlap, uneven}, {}));
      add_list(demand, lower_to_tasks(std::move(plan), {.count = demand.pieces}, {}));
    }
  }
  return demand;
}

}  // namespace tutti::compiler
