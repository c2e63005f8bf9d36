// The streaming engine: performs one step, with messages of any length, in whatever order they allow.
//
// It keeps the progress rule: every pass tries every unfinished operation, and once relieved it takes every
// arrival off its link. So each transfer finishes given only its other half and earlier messages on its link.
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
  /// False if it was relieved already.
  bool relieve() { return !std::exchange(step_.relieved, true); }

  /// Changes whenever anything happens.
  [[nodiscard]] std::uint64_t activity() const { return activity_; }

  /// Calls `visit(message)` for each message that is first in line on its link.
  template <class Visit>
  void for_each_awaited(Visit visit) const {
    for (const Message* message = unfinished_; message != end_; ++message) {
      if (message->bound().port != nullptr && !message->off_link && has_turn(*message)) visit(*message);
    }
  }

 private:
  [[nodiscard]] bool has_turn(const Message& message) const;
  bool advance_send(Message& message);
  bool advance_receive(Message& message);
  bool take_short(Message& message, Link& link);
  bool advance_local(Message& message);

  StepContext step_;
  std::vector<Message> messages_;
  Message* unfinished_ = nullptr;
  Message* end_ = nullptr;
  std::uint64_t activity_ = 0;
};

inline Link& link_of(const engine::Operation& operation) { return *static_cast<Link*>(operation.port); }

}  // namespace tutti::runtime
