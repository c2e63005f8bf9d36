// The list of passes.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "compiler/ir/schedule.hpp"

namespace tutti::compiler {

struct Target {
  Overlap overlap = Overlap::none;
  /// Each rank's row has its own length, as in allgatherv. A block of scratch is then as long as the block
  /// with its number, modulo size * pieces, in the buffer that has a row per rank (alltoall: in `input`).
  bool uneven = false;
};

/// The ways in which a call may be in place on this rank. `Overlap::none` is always allowed, and not listed.
std::vector<Overlap> allowed_overlaps(dsl::Kind kind, int rank, int root, bool uneven = false);

using PassLog = std::function<void(std::string_view pass, const Schedule& after)>;

/// Rewrites where a sound schedule's bytes live; its messages keep their peers, order, steps and pieces.
/// Lowering relies on these properties of the result:
/// - `output` is named only where the rank has a result.
/// - Memory that the caller's buffers share goes by one name: the longer buffer's, or `output` if they are
///   equally long. Only then may `input` be written.
/// - No step writes a block that one of its copies, combines or seeds reads. Its sends may read such blocks.
/// - Every seeded block is reduced or combined into in the same step.
/// Steps are numbered afresh from 0. Throws `std::invalid_argument` for an overlap that is not allowed.
void optimize(Schedule& schedule, const Target& target, const PassLog& log = {});

}  // namespace tutti::compiler
