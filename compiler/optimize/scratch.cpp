// The passes that lay out scratch.
#include <limits>
#include <map>

#include "compiler/optimize/edit.hpp"
#include "compiler/optimize/passes.hpp"

namespace tutti::compiler {
namespace {

/// Scratch blocks that must stay side by side, because runs span them, and the steps that need them.
struct Area {
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::uint32_t first_step = 0;
  std::uint32_t last_step = 0;
  std::int64_t new_first = 0;

  [[nodiscard]] std::int64_t count() const { return end - first; }
};

/// In order of block number.
std::vector<Area> find_areas(const Schedule& schedule) {
  std::vector<Area> uses;
  for (const Transfer& transfer : schedule.transfers) {
    for (const Blocks* blocks : {&transfer.from, &transfer.to}) {
      for (const Run run : *blocks) {
        if (run.buffer == Buffer::scratch)
          uses.push_back({run.first, run.end(), transfer.step, transfer.step});
      }
    }
  }
  std::sort(uses.begin(), uses.end(), [](const Area& a, const Area& b) { return a.first < b.first; });
  std::vector<Area> areas;
  for (const Area& use : uses) {
    if (areas.empty() || use.first >= areas.back().end) areas.push_back(use);
    Area& area = areas.back();
    area.end = std::max(area.end, use.end);
    area.first_step = std::min(area.first_step, use.first_step);
    area.last_step = std::max(area.last_step, use.last_step);
  }
  return areas;
}

/// First-fit allocation of block numbers.
class FreeBlocks {
 public:
  std::int64_t take(std::int64_t count, std::int64_t like, std::int64_t period) {
    std::int64_t first = aligned(0, like, period);
    for (int tries = 0;; ++tries) {
      const auto gap = tries < max_tries ? gaps_.lower_bound(first + count) : std::prev(gaps_.end());
      const std::int64_t gap_first = gap->second;
      first = aligned(std::max(first, gap_first), like, period);
      if (first + count > gap->first) continue;
      gap->second = first + count;
      if (gap->second == gap->first) gaps_.erase(gap);
      if (gap_first < first) gaps_.emplace(first, gap_first);
      return first;
    }
  }

  void give_back(std::int64_t first, std::int64_t end) {
    if (const auto before = gaps_.find(first); before != gaps_.end()) {
      first = before->second;
      gaps_.erase(before);
    }
    const auto after = gaps_.upper_bound(end);
    gaps_[after->second == end ? after->first : end] = first;
  }

 private:
  /// Keeps packing near linear time when scratch is in many small fragments.
  static constexpr int max_tries = 256;

  /// From the end of each gap to its first block. The last gap is endless.
  std::map<std::int64_t, std::int64_t> gaps_{{std::numeric_limits<std::int64_t>::max(), 0}};
};

std::vector<Area*> sorted_by(std::vector<Area>& areas, std::uint32_t Area::* step) {
  std::vector<Area*> order;
  order.reserve(areas.size());
  for (Area& area : areas) order.push_back(&area);
  std::sort(order.begin(), order.end(),
            [&](const Area* a, const Area* b) { return std::pair(a->*step, a) < std::pair(b->*step, b); });
  return order;
}

/// An area is reused only after its last step, so that no write has to wait for a send of the same step.
void place(std::vector<Area>& areas, std::int64_t period) {
  FreeBlocks blocks;
  const std::vector<Area*> endings = sorted_by(areas, &Area::last_step);
  auto ended = endings.begin();
  for (Area* area : sorted_by(areas, &Area::first_step)) {
    for (; (*ended)->last_step < area->first_step; ++ended) {
      blocks.give_back((*ended)->new_first, (*ended)->new_first + (*ended)->count());
    }
    area->new_first = blocks.take(area->count(), area->first, period);
  }
}

}  // namespace

void output_to_scratch(Schedule& schedule, const Target& target) {
  const std::int64_t count = buffer_blocks(schedule, Buffer::output);
  if (count == 0 || dsl::has_result(schedule.kind, schedule.rank, schedule.root)) return;
  const std::int64_t first = grow_scratch(schedule, target, {0, 1, Buffer::output}, count);
  for_each_run(schedule, [&](Run& run) {
    if (run.buffer == Buffer::output) run = {first + run.first, run.count, Buffer::scratch};
  });
}

void shrink_scratch(Schedule& schedule, const Target& target) {
  if (schedule.scratch_blocks == 0) return;
  std::vector<Area> areas = find_areas(schedule);
  place(areas, scratch_period(schedule, target));
  schedule.scratches.clear();
  schedule.scratch_blocks = 0;
  for_each_run(schedule, [&](Run& run) {
    if (run.buffer != Buffer::scratch) return;
    const auto area = std::partition_point(areas.begin(), areas.end(),
                                           [&](const Area& other) { return other.end <= run.first; });
    run.first += area->new_first - area->first;
    schedule.scratch_blocks = std::max(schedule.scratch_blocks, run.end());
  });
}

}  // namespace tutti::compiler
