// One operation of a step that the streaming engine is performing: how far it has come, and how far the
// step's other operations allow it to go.
#pragma once

#include "runtime/base/plans.hpp"

namespace tutti::runtime {

class StepOperation;

/// What the operations of one step share.
struct StepContext {
  engine::Call* call = nullptr;
  const Program* program = nullptr;
  StepOperation* operations = nullptr;  ///< From operation `first` on.
  std::uint32_t first = 0;
  /// The step has stalled. From now on an arrival that can't be applied yet goes to scratch, since waiting in
  /// its slot might hold up the very message that it waits for.
  bool has_stalled = false;
  /// The step receives a long message, so this rank has copying to do meanwhile.
  bool receives_long = false;
};

/// Offsets count from the start of its message, or of its local blocks.
class StepOperation {
 public:
  void open(const StepContext& step, std::uint32_t index) {
    step_ = &step;
    bound_ = &step.program->operations()[index];
    planned_ = &step.program->plan().operations[index];
    index_ = index;
    // Compiled code may have moved some of it.
    moved_ = done_ = bound_->route == nullptr ? 0 : bound_->route->moved;
    off_link = finished = false;
  }

  [[nodiscard]] const StepContext& step() const { return *step_; }
  [[nodiscard]] const engine::Operation& bound() const { return *bound_; }
  [[nodiscard]] const Plan::Operation& planned() const { return *planned_; }
  [[nodiscard]] bool is_long() const { return step_->program->streaming(index_).is_long; }
  /// The part in which an offset lies.
  [[nodiscard]] const engine::Part& part_at(std::uint64_t at) const;

  /// How much has left (a send) or has been taken from the link (a receive).
  [[nodiscard]] std::uint64_t moved() const { return moved_; }
  /// How far operations that depend on this one may go.
  [[nodiscard]] std::uint64_t done() const { return done_; }
  /// All up to `end` has moved, and needs no applying.
  void complete_up_to(std::uint64_t end) { moved_ = done_ = end; }

  /// Whether all operations that this one depends on have finished.
  [[nodiscard]] bool dependences_are_met() const {
    return planned_->dependences.size() == 0 || allowed() == unlimited;
  }
  /// Whether a link may cut a message in the middle of an element. It is then put together in scratch.
  [[nodiscard]] bool links_may_split_elements() const {
    return cut_bytes % step_->program->element_bytes() != 0;
  }
  /// Whether the next bytes can go straight to their target.
  [[nodiscard]] bool can_apply(std::size_t bytes) const {
    return done_ == moved_ && moved_ + bytes <= allowed();
  }

  /// Applies the next bytes of a receive, or moves them to scratch.
  void take(const std::byte* data, std::size_t bytes);
  /// The same, but with the second half of the bytes first, if they can go straight to their target.
  void take_from_the_middle(const std::byte* data, std::size_t bytes);
  /// Applies what waits in scratch, as far as dependences allow.
  void catch_up();
  /// Performs up to `bytes` more of a local operation.
  void advance_local(std::uint64_t bytes);

  bool off_link = false;  ///< The link is free for the next message in this direction.
  bool finished = false;

 private:
  static constexpr std::uint64_t unlimited = ~std::uint64_t{0};

  [[nodiscard]] std::uint64_t allowed() const;
  [[nodiscard]] std::uint64_t whole_elements(std::uint64_t end) const;
  [[nodiscard]] std::byte* spill() const;
  void apply(const std::byte* data, std::uint64_t bytes);
  void apply_at(std::uint64_t at, const std::byte* data, std::uint64_t bytes) const;

  const StepContext* step_ = nullptr;
  const engine::Operation* bound_ = nullptr;
  const Plan::Operation* planned_ = nullptr;
  std::uint64_t moved_ = 0;
  std::uint64_t done_ = 0;
  std::uint32_t index_ = 0;
};

}  // namespace tutti::runtime
