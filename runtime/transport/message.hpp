// One operation of a step in progress, and the view that a link has of a long message.
#pragma once

#include <span>

#include "runtime/base/plans.hpp"

namespace tutti::runtime {

class Message;

/// What the operations of one step share.
struct StepContext {
  engine::Call* call = nullptr;
  const Program* program = nullptr;
  Message* messages = nullptr;  ///< From operation `first` on.
  std::uint32_t first = 0;
  /// Arrivals that can't be applied yet go to scratch, and no longer wait in their slots.
  bool relieved = false;
  /// The step receives a long message, so this rank has copying to do meanwhile.
  bool receives_long = false;
};

/// Offsets count from the start of the message. Links cut a message only at multiples of `cut_bytes`, or at
/// the end of a run that it offered.
class Message {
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

  [[nodiscard]] std::uint64_t bytes() const { return bound_->bytes; }
  [[nodiscard]] std::uint64_t stamp() const { return bound_->tag | step_->call->number; }
  /// How much has left (a send) or has been taken from the link (a receive).
  [[nodiscard]] std::uint64_t moved() const { return moved_; }

  /// Sending: the contiguous bytes from `at` on.
  [[nodiscard]] std::span<const std::byte> source_at(std::uint64_t at) const;
  void gather(std::uint64_t at, std::byte* to, std::size_t bytes) const;
  /// The source below `end` may be reused.
  void sent_up_to(std::uint64_t end) { moved_ = done_ = end; }
  /// The step overwrites some of the source, or the receiver will reduce: either is best done chunk by chunk.
  [[nodiscard]] bool wants_chunks() const;
  [[nodiscard]] bool sender_is_busy() const { return step_->receives_long; }

  /// Receiving: memory that the bytes from `at` on may be written to directly; empty if there is none.
  [[nodiscard]] std::span<std::byte> landing_at(std::uint64_t at) const;
  /// The next bytes have been written to their landing place.
  void landed(std::uint64_t bytes);
  [[nodiscard]] bool can_take(std::size_t bytes) const {
    return step_->relieved || cut_in_two() || can_apply(bytes);
  }
  /// Applies the next bytes, or moves them to scratch.
  void take(const std::byte* data, std::size_t bytes);

  /// For the streaming engine.
  [[nodiscard]] const engine::Operation& bound() const { return *bound_; }
  [[nodiscard]] const Plan::Operation& planned() const { return *planned_; }
  [[nodiscard]] bool is_long() const { return step_->program->streaming(index_).is_long; }
  [[nodiscard]] std::uint64_t done() const { return done_; }
  [[nodiscard]] bool is_free() const { return planned_->dependences.size() == 0 || allowed() == unlimited; }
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
  [[nodiscard]] bool cut_in_two() const { return cut_bytes % step_->program->element_bytes() != 0; }
  [[nodiscard]] bool can_apply(std::size_t bytes) const {
    return done_ == moved_ && moved_ + bytes <= allowed();
  }
  [[nodiscard]] const engine::Part& part_at(std::uint64_t at) const;
  [[nodiscard]] std::byte* spill() const;
  void apply(const std::byte* data, std::uint64_t bytes);

  const StepContext* step_ = nullptr;
  const engine::Operation* bound_ = nullptr;
  const Plan::Operation* planned_ = nullptr;
  std::uint64_t moved_ = 0;
  std::uint64_t done_ = 0;  ///< Dependent operations may go this far.
  std::uint32_t index_ = 0;
};

}  // namespace tutti::runtime
