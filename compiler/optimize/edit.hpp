// The edits that passes are made of.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/optimize/blocks.hpp"
#include "compiler/optimize/optimize.hpp"

namespace tutti::compiler {

/// For each block, the number of the block in some other buffer that stands in for it, or `no_stand_in`.
using StandIns = BlockTable<std::int64_t>;
inline constexpr std::int64_t no_stand_in = -1;

void set_stand_ins(StandIns& stand_ins, Run run, Run stand_in);

/// Replaces each block that has a stand-in, in `buffer`, by that.
void substitute(Blocks& blocks, const StandIns& stand_ins, Buffer buffer);

/// Adds a run to each side of a local transfer.
void append_pair(Transfer& transfer, Run from, Run to);

/// Rebuilds a local transfer from what `rewrite(from, to)` appends to it for each pair of its runs.
template <typename Rewrite>
void rewrite_pairs(Transfer& transfer, Rewrite rewrite) {
  const Blocks from = std::exchange(transfer.from, {});
  const Blocks to = std::exchange(transfer.to, {});
  for_each_pair(from, to, rewrite);
}

/// Removes the pairs of runs of a copy or seed for which `is_same(from, to)` holds.
template <typename IsSame>
void drop_idle_moves(Transfer& transfer, IsSame is_same) {
  if (transfer.action != Action::copy && transfer.action != Action::seed) return;
  rewrite_pairs(transfer, [&](Run from, Run to) {
    if (!is_same(from, to)) append_pair(transfer, from, to);
  });
}

/// Puts each added transfer first in the step whose number it has. They must be in order of step.
void add_to_steps(Schedule& schedule, std::vector<Transfer> added);

/// Likewise, but in a new step before that one.
void add_before_steps(Schedule& schedule, std::vector<Transfer> added);

/// Removes local transfers of no blocks, and numbers the steps from 0 with no gaps.
void tidy(Schedule& schedule);

/// Scratch blocks are equally long if their numbers differ by a multiple of this.
std::int64_t scratch_period(const Schedule& schedule, const Target& target);

/// The least number, `lowest` or above, that differs from `like` by a multiple of `period`.
std::int64_t aligned(std::int64_t lowest, std::int64_t like, std::int64_t period);

/// Makes room for `count` new scratch blocks, as long as those from `like` onwards. Returns the first.
std::int64_t grow_scratch(Schedule& schedule, const Target& target, Run like, std::int64_t count);

/// Adds to `copies` one that saves `run` to new scratch for the sake of `cause`. Returns that scratch.
Run save_to_scratch(Schedule& schedule, const Target& target, Run run, const Transfer& cause,
                    std::vector<Transfer>& copies);

}  // namespace tutti::compiler
