// The passes, in the order in which they run. Each may assume a sound schedule, with steps numbered from 0.
#pragma once

#include "compiler/optimize/optimize.hpp"

namespace tutti::compiler {

/// Removes copies of blocks onto themselves.
void drop_self_copies(Schedule& schedule, const Target& target);

/// Where a rank has no result, `output` is working space, and so becomes scratch.
void output_to_scratch(Schedule& schedule, const Target& target);

/// Whatever reads a copy of `input` reads `input` itself; the first reduction into such a copy gets a seed.
void forward_input(Schedule& schedule, const Target& target);

/// Removes copies that nothing reads and that are no part of the result.
void drop_dead_copies(Schedule& schedule, const Target& target);

/// Scratch whose last value is copied to a block of `output` that has no other use lives in that block.
void scratch_to_output(Schedule& schedule, const Target& target);

/// Gives shared memory one name, and saves each block of `input` that is overwritten before it is last read.
void make_in_place_safe(Schedule& schedule, const Target& target);

/// A local transfer whose source is written in the same step reads a snapshot taken before that step.
void snapshot_sources(Schedule& schedule, const Target& target);

/// A step of only copies joins the next step if neither depends on the other. Messages then go first.
void overlap_copies(Schedule& schedule, const Target& target);

/// Packs scratch, so that blocks that are never needed at the same time share memory.
void shrink_scratch(Schedule& schedule, const Target& target);

/// Joins adjacent runs, and neighbouring local transfers of one step.
void merge_runs(Schedule& schedule, const Target& target);

}  // namespace tutti::compiler
