// The views that a link has of a long message, as its sender and as its receiver.
//
// Offsets count from the start of the message. Links cut a message only at multiples of `cut_bytes`, or at
// the end of a run that it offered.
#pragma once

#include <span>

#include "runtime/transport/step_operation.hpp"

namespace tutti::runtime {

/// What both ends know.
class Message {
 public:
  explicit Message(StepOperation& operation) : operation_(operation) {}

  [[nodiscard]] const engine::Operation& bound() const { return operation_.bound(); }
  [[nodiscard]] const Plan::Operation& planned() const { return operation_.planned(); }
  [[nodiscard]] std::uint64_t bytes() const { return bound().bytes; }
  [[nodiscard]] std::uint64_t stamp() const { return bound().tag | call().number; }
  /// How much has left, or has been taken from the link.
  [[nodiscard]] std::uint64_t moved() const { return operation_.moved(); }
  /// The step overwrites some of the source, or the receiver will reduce: either is best done chunk by chunk.
  [[nodiscard]] bool wants_chunks() const {
    return planned().has_dependents || call().reducer.kernel != nullptr || bound().part_count != 1;
  }

 protected:
  [[nodiscard]] const engine::Call& call() const { return *operation_.step().call; }

  StepOperation& operation_;
};

class OutgoingMessage : public Message {
 public:
  using Message::Message;

  /// The contiguous bytes from `at` on.
  [[nodiscard]] std::span<const std::byte> source_at(std::uint64_t at) const;
  void gather(std::uint64_t at, std::byte* to, std::size_t bytes) const;
  /// All below `end` has been sent.
  void sent_up_to(std::uint64_t end) { operation_.complete_up_to(end); }
  [[nodiscard]] bool sender_is_busy() const { return operation_.step().receives_long; }
};

class IncomingMessage : public Message {
 public:
  using Message::Message;

  /// Memory that the bytes from `at` on may be written to directly; empty if there is none.
  [[nodiscard]] std::span<std::byte> landing_at(std::uint64_t at) const;
  /// The next bytes have been written to their landing place.
  void landed(std::uint64_t bytes) {
    operation_.catch_up();
    operation_.complete_up_to(moved() + bytes);
  }

  /// False while the next bytes had better wait on the link than go to scratch.
  [[nodiscard]] bool can_take(std::size_t bytes) const {
    return operation_.step().has_stalled || operation_.links_may_split_elements() ||
           operation_.can_apply(bytes);
  }
  void take(const std::byte* data, std::size_t bytes) { operation_.take(data, bytes); }
  void take_from_the_middle(const std::byte* data, std::size_t bytes) {
    operation_.take_from_the_middle(data, bytes);
  }
};

}  // namespace tutti::runtime
