#include "compiler/optimize/blocks.hpp"

#include <limits>

namespace tutti::compiler {

std::int64_t buffer_blocks(const Schedule& schedule, Buffer buffer) {
  const dsl::KindTraits& kind = dsl::traits(schedule.kind);
  return dsl::row_count(buffer == Buffer::input ? kind.input : kind.output, schedule.size) * schedule.pieces;
}

std::int64_t row_number(const Schedule& schedule, Run run) {
  if (run.buffer != Buffer::scratch && buffer_blocks(schedule, run.buffer) == schedule.pieces)
    return schedule.rank;
  return run.first / schedule.pieces % schedule.size;
}

Run SharedMemory::renamed(Run run) const {
  if (run.buffer == Buffer::scratch || run.buffer == name) return run;
  const std::int64_t shift = output.first - input.first;
  return {name == Buffer::output ? run.first + shift : run.first - shift, run.count, name};
}

SharedMemory shared_memory(const Schedule& schedule, Overlap overlap) {
  const std::int64_t inputs = buffer_blocks(schedule, Buffer::input);
  const std::int64_t outputs = buffer_blocks(schedule, Buffer::output);
  const auto count = static_cast<std::int32_t>(std::min(inputs, outputs));
  const std::int64_t row = overlap == Overlap::at_own_row ? schedule.rank * schedule.pieces : 0;
  if (inputs > outputs) return {{row, count, Buffer::input}, {0, count, Buffer::output}, Buffer::input};
  return {{0, count, Buffer::input}, {row, count, Buffer::output}, Buffer::output};
}

BlockIndex::BlockIndex(const Schedule& schedule, std::span<const Run> extra) {
  const auto for_each_named = [&](auto visit) {
    for_each_run(schedule, visit);
    std::for_each(extra.begin(), extra.end(), visit);
  };
  struct Extent {
    std::int64_t first = std::numeric_limits<std::int64_t>::max();
    std::int64_t end = 0;
    std::int64_t named = 0;
  };
  std::array<Extent, 3> extents;
  for_each_named([&](Run run) {
    Extent& extent = extents[static_cast<std::size_t>(run.buffer)];
    extent = {std::min(extent.first, run.first), std::max(extent.end, run.end()), extent.named + run.count};
  });

  for (std::size_t buffer = 0; buffer < extents.size(); ++buffer) {
    const Extent& extent = extents[buffer];
    if (extent.named == 0) continue;
    Islands& islands = islands_[buffer];
    // Numbering a few unnamed blocks too is cheaper than sorting.
    if (extent.end - extent.first <= 2 * extent.named) {
      islands.push_back({extent.first, extent.end, 0});
    } else {
      for_each_named([&](Run run) {
        if (static_cast<std::size_t>(run.buffer) == buffer) islands.push_back({run.first, run.end(), 0});
      });
      islands = merged(std::move(islands));
    }
    for (Island& island : islands) {
      island.number = size_;
      size_ += static_cast<std::size_t>(island.end - island.first);
    }
  }
}

BlockIndex::Islands BlockIndex::merged(Islands islands) {
  std::sort(islands.begin(), islands.end(),
            [](const Island& a, const Island& b) { return a.first < b.first; });
  Islands result;
  for (const Island& island : islands) {
    if (result.empty() || island.first > result.back().end) result.push_back(island);
    result.back().end = std::max(result.back().end, island.end);
  }
  return result;
}

}  // namespace tutti::compiler
