// Which blocks are equally long.
#pragma once

#include "compiler/ir/schedule.hpp"
#include "compiler/plan/plan.hpp"

namespace tutti::compiler {

/// Blocks of one class are equally long. A scratch block's class is its number modulo the period.
class LengthClasses {
 public:
  LengthClasses(const Schedule& schedule, bool uneven) : schedule_(schedule), uneven_(uneven) {}

  [[nodiscard]] std::int64_t period() const { return schedule_.pieces * (uneven_ ? schedule_.size : 1); }

  [[nodiscard]] std::int64_t of(Plan::Place place) const {
    const dsl::KindTraits& kind = dsl::traits(schedule_.kind);
    const bool own_row = (place.buffer == engine::input_buffer && kind.input == dsl::Rows::one) ||
                         (place.buffer == engine::output_buffer && kind.output == dsl::Rows::one);
    return (place.block + (own_row ? schedule_.rank * schedule_.pieces : 0)) % period();
  }

  /// Unlike `of`, it knows that row r of an uneven alltoall's `output` is not as long as row r elsewhere.
  [[nodiscard]] bool are_equally_long(Plan::Place a, Plan::Place b) const {
    const bool output_differs =
        uneven_ && schedule_.kind == dsl::Kind::alltoall && schedule_.overlap == Overlap::none;
    const auto in_output = [](Plan::Place place) { return place.buffer == engine::output_buffer; };
    return of(a) == of(b) && (!output_differs || in_output(a) == in_output(b));
  }

  /// How many of the `blocks` from `place` on are contiguous in memory. Uneven rows may lie anywhere.
  [[nodiscard]] std::int64_t contiguous(Plan::Place place, std::int64_t blocks) const {
    return uneven_ ? std::min(blocks, schedule_.pieces - place.block % schedule_.pieces) : blocks;
  }

 private:
  const Schedule& schedule_;
  bool uneven_;
};

}  // namespace tutti::compiler
