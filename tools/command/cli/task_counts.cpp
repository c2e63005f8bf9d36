#include "tools/command/cli/task_counts.hpp"

#include <algorithm>
#include <set>

#include "compiler/backends/tasks/tasks.hpp"
#include "compiler/pipeline.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

/// Lowering so many transfers takes a few hundredths of a second for each length.
constexpr std::size_t most_transfers = 20'000;

std::set<int> busiest_ranks(const compiler::Outline& outline, int root) {
  std::set<int> ranks{root};
  std::pair<std::size_t, int> by_transfers;
  std::pair<std::int64_t, int> by_blocks;
  for (int rank = 0; rank < outline.size(); ++rank) {
    if (outline.entries().size() <= most_transfers) ranks.insert(rank);
    std::int64_t reduced = 0;
    for (const compiler::Outline::Entry& entry : outline.entries_of(rank)) {
      if (!entry.reduces()) continue;
      for (const auto& [piece, blocks] : outline.extents()[entry.extent]) reduced += blocks;
    }
    by_transfers = std::max(by_transfers, {outline.entries_of(rank).size(), rank});
    by_blocks = std::max(by_blocks, {reduced, rank});
  }
  ranks.insert({by_transfers.second, by_blocks.second});
  return ranks;
}

}  // namespace

std::uint64_t parse_atomic_elements(const std::string& text, std::uint64_t element_bytes) {
  return std::max<std::uint64_t>(parse_bytes("--atomic-bytes", text) / element_bytes, 1);
}

TaskCounter::TaskCounter(const dsl::Definition& definition, const compiler::Case& group,
                         const compiler::Outline& outline) {
  for (const int rank : busiest_ranks(outline, group.root))
    plans_.push_back(compiler::make_plan(definition, group, rank, {}));
}

TaskCounts TaskCounter::count(const compiler::Ruler& ruler, std::uint64_t atomic_elements,
                              bool is_floating) const {
  TaskCounts counts;
  for (const auto& plan : plans_) {
    const compiler::TaskList list = compiler::lower_to_tasks(
        plan, {ruler.element_bytes, ruler.count}, {.floating_elements = is_floating ? ruler.count : 0});
    counts.tasks = std::max(counts.tasks, compiler::count_tasks(list, atomic_elements));
    counts.counters = std::max<std::uint64_t>(counts.counters, list.totals.size());
  }
  return counts;
}

}  // namespace tutti::cli
