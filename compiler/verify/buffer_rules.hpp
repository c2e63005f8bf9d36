// What a rank's compiled forms may do with the memory that a call gives them.
#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "compiler/optimize/optimize.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/lengths.hpp"

namespace tutti::compiler {

/// What a compiled form does wrong, as in "sends other data".
inline Fault miscompiled(const Schedule& schedule, const dsl::Location& where, std::string_view problem) {
  return {dsl::Code::wrong_result, where, fmt::format("rank {} {}", schedule.rank, problem), {schedule.rank}};
}

class BufferRules {
 public:
  /// `schedule` only says which rank of which call this is.
  BufferRules(const Schedule& schedule, const Target& target, std::int64_t scratch_blocks)
      : schedule_(schedule), target_(target), lengths_(schedule, target.overlap != Overlap::none) {
    const bool in_place = target.overlap != Overlap::none;
    const SharedMemory shared = shared_memory(schedule, target.overlap);
    const auto blocks_of = [&](Buffer buffer, auto is_callers) {
      const bool may_be_named =
          is_callers(schedule.kind, schedule.rank, schedule.root) && (!in_place || buffer == shared.name);
      return may_be_named ? buffer_blocks(schedule, buffer) : 0;
    };
    blocks_ = {blocks_of(Buffer::input, dsl::has_input), blocks_of(Buffer::output, dsl::has_result),
               scratch_blocks};
    if (in_place) writable_input_ = shared.input;
  }

  [[nodiscard]] bool exists(Run run) const {
    const auto buffer = static_cast<std::size_t>(run.buffer);
    return buffer < blocks_.size() && run.first >= 0 && run.count > 0 && run.end() <= blocks_[buffer];
  }

  /// In place, `input` may be written only where it is `output` too.
  [[nodiscard]] bool is_writable(Run run) const {
    if (!exists(run)) return false;
    if (run.buffer == Buffer::input)
      return writable_input_.first <= run.first && run.end() <= writable_input_.end();
    return run.buffer == Buffer::scratch || schedule_.kind != dsl::Kind::bcast ||
           schedule_.rank != schedule_.root;
  }

  /// Uneven rows may lie anywhere in memory.
  [[nodiscard]] bool is_contiguous(Run run) const {
    return !target_.uneven || run.first % schedule_.pieces + run.count <= schedule_.pieces;
  }

  [[nodiscard]] bool are_equally_long(const Blocks& a, const Blocks& b) const {
    return a == b || (block_count(a) == block_count(b) && !piece_mismatch(a, b, schedule_.pieces) &&
                      (!target_.uneven || lengths_.match(a, lengths_, b)));
  }

  /// Equal for two blocks of one piece number if they are equally long in every call.
  [[nodiscard]] std::int64_t row_length(Run block) const {
    return target_.uneven ? lengths_.length_of(block) : 0;
  }

 private:
  const Schedule& schedule_;
  Target target_;
  RowLengths lengths_;
  std::array<std::int64_t, 3> blocks_{};  ///< By `Buffer`; 0 for one that may not be named.
  Run writable_input_;
};

}  // namespace tutti::compiler
