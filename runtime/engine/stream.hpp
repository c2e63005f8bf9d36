// The streaming engine: performs one step, with messages of any length, in whatever order they allow.
//
// It keeps the progress rule: every pass tries every unfinished operation, and once the step has stalled it
// takes every arrival off its link. So each transfer finishes given only its other half and earlier messages
// on its link.
#pragma once

#include <vector>

#include "runtime/transport/link.hpp"
#include "runtime/transport/message.hpp"

namespace tutti::runtime {

class Stream {
 public:
  void reserve(std::size_t widest_step);

  /// Takes on what is left of a step, from `call.next` on.
  void open(engine::Call& call, const Program& program);

  /// Works until nothing more can be done now. Once the step is done, moves `call.next` past it and returns
  /// true.
  bool advance();

  /// Stops waiting for the chance to apply arrivals straight from their slots, and looks for stray messages.
  /// False if it had been told already.
  bool note_stall() { return !std::exchange(step_.has_stalled, true); }

  /// Changes whenever anything happens.
  [[nodiscard]] std::uint64_t activity() const { return activity_; }

  /// Calls `visit(operation)` for each message that is first in line on its link.
  template <class Visit>
  void for_each_awaited(Visit visit) const {
    for (const StepOperation* operation = unfinished_; operation != end_; ++operation) {
      if (operation->bound().port != nullptr && !operation->off_link && has_turn(*operation))
        visit(*operation);
    }
  }

 private:
  [[nodiscard]] bool has_turn(const StepOperation& operation) const;
  bool advance_send(StepOperation& operation);
  bool advance_receive(StepOperation& operation);
  bool take_short(StepOperation& operation, Link& link);
  bool advance_local(StepOperation& operation);

  StepContext step_;
  std::vector<StepOperation> operations_;
  StepOperation* unfinished_ = nullptr;
  StepOperation* end_ = nullptr;
  std::uint64_t activity_ = 0;
};

inline Link& link_of(const engine::Operation& operation) { return *static_cast<Link*>(operation.port); }

}  // namespace tutti::runtime
