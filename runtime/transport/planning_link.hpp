// A link that gains by knowing a whole call beforehand, as verbs does: it sizes its rings by the messages to
// come, and tells its peer where to put them before they are due.
#pragma once

#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class PlanningLink : public Link {
 public:
  using Link::Link;

  /// Takes one message of a program. They come in the program's order, and `make_room` follows them.
  virtual void count_message(std::uint32_t step, std::uint64_t bytes, bool sending) = 0;
  /// Grows the rings for the messages counted, within a share of the budget that is fair among `links`. It
  /// never fails, since any message can pass through any ring.
  virtual void make_room(std::size_t links) = 0;

  /// A call with long messages starts. `call` and `program` stay valid until `end_call`.
  virtual void begin_call(engine::Call& call, const Program& program, std::uint64_t number) = 0;
  /// Takes one of its long messages, in the program's order.
  virtual void add_long_message(const engine::Operation& operation, bool sending) = 0;
  /// Grants what has become free. Says whether more is left to grant.
  virtual bool grant_ahead() = 0;
  /// The device has done with all the call's memory. `links` is as for `make_room`.
  virtual void end_call(std::size_t links) = 0;
};

/// Null if the operation has no link, or one that does not plan.
inline PlanningLink* planning_link_of(const engine::Operation& operation) {
  const bool plans = operation.port != nullptr && operation.transport == Transport::verbs;
  return plans ? static_cast<PlanningLink*>(operation.port) : nullptr;
}

}  // namespace tutti::runtime
