#include "runtime/engine/stream.hpp"

#include <tutti/routed.hpp>

namespace tutti::runtime {
namespace {

/// A local reduction is done in slices, so that it follows the messages while their data is still in the
/// cache. A plain copy is faster in one go.
constexpr std::uint64_t reduction_slice_bytes = 32 << 10;
constexpr std::uint64_t copy_slice_bytes = 16 << 20;

}  // namespace

void Stream::reserve(std::size_t widest_step) {
  if (operations_.size() < widest_step) operations_.resize(widest_step);
}

void Stream::open(engine::Call& call, const Program& program) {
  const Plan& plan = program.plan();
  const auto first = static_cast<std::uint32_t>(call.next - call.operations);
  const std::uint32_t end = plan.steps[plan.operations[first].step].end;
  step_ = {&call, &program, operations_.data(), first};
  unfinished_ = end_ = operations_.data();
  for (std::uint32_t i = first; i != end; ++i, ++end_) {
    end_->open(step_, i);
    step_.receives_long |= end_->planned().opcode == Opcode::receive && end_->is_long();
  }
}

bool Stream::advance() {
  for (bool active = true; active;) {
    active = false;
    for (StepOperation* operation = unfinished_; operation != end_; ++operation) {
      if (operation->finished) continue;
      if (operation->bound().skipped) {
        active |= operation->finished = operation->dependences_are_met();
        continue;
      }
      if (!engine::may_overwrite(*step_.call, operation->bound())) continue;
      switch (operation->planned().opcode) {
        case Opcode::send: active |= advance_send(*operation); break;
        case Opcode::receive: active |= advance_receive(*operation); break;
        default: active |= advance_local(*operation); break;
      }
    }
    activity_ += active ? 1 : 0;
    while (unfinished_ != end_ && unfinished_->finished) ++unfinished_;
    if (unfinished_ == end_) {
      step_.call->next = &end_[-1].bound() + 1;
      return true;
    }
  }
  return false;
}

bool Stream::has_turn(const StepOperation& operation) const {
  const std::uint32_t previous = operation.planned().previous;
  return previous == Plan::none || previous < step_.first || operations_[previous - step_.first].off_link;
}

bool Stream::advance_send(StepOperation& operation) {
  if (!has_turn(operation)) return false;
  Link& link = link_of(operation.bound());
  bool active = false;
  if (operation.is_long()) {
    OutgoingMessage message(operation);
    active = link.push(message);
    operation.finished = operation.moved() == operation.bound().bytes;
  } else {
    active = operation.finished = engine::send(*step_.call, operation.bound(), operation.planned().form);
  }
  operation.off_link = operation.finished;
  if (!active && step_.has_stalled) link.settle();
  return active;
}

bool Stream::advance_receive(StepOperation& operation) {
  const std::uint64_t done_before = operation.done();
  bool active = false;
  if (!operation.off_link) {
    if (!has_turn(operation)) return false;
    Link& link = link_of(operation.bound());
    if (operation.is_long()) {
      IncomingMessage message(operation);
      active = link.pull(message);
      operation.off_link = operation.moved() == operation.bound().bytes;
    } else {
      active = operation.off_link = take_short(operation, link);
      if (operation.finished) return true;
    }
    if (!active && step_.has_stalled) link.settle();
  }
  operation.catch_up();
  // Even an empty message waits for its dependences, so that those which follow it also follow them.
  operation.finished =
      operation.off_link && operation.done() == operation.bound().bytes && operation.dependences_are_met();
  return active || operation.finished || operation.done() != done_before;
}

bool Stream::take_short(StepOperation& operation, Link& link) {
  if (operation.dependences_are_met()) {
    operation.finished = engine::receive(*step_.call, operation.bound(), operation.planned().form);
    if (operation.finished) return true;
  }
  if (!step_.has_stalled) return false;
  const Message message(operation);
  const std::byte* payload =
      engine::arrival(link, link.transport(), message.stamp(), operation.bound().bytes);
  if (payload == nullptr) {
    link.expect(message);
    return false;
  }
  operation.take(payload, operation.bound().bytes);
  engine::release(link, link.transport(), operation.bound().bytes);
  return true;
}

bool Stream::advance_local(StepOperation& operation) {
  const std::uint64_t done_before = operation.done();
  if (!operation.is_long() && done_before == 0 && operation.dependences_are_met()) {
    engine::local(*step_.call, operation.bound(), operation.planned().form);
    return operation.finished = true;
  }
  operation.advance_local(operation.planned().form == Form::store ? copy_slice_bytes : reduction_slice_bytes);
  operation.finished = operation.done() == operation.bound().bytes && operation.dependences_are_met();
  return operation.finished || operation.done() != done_before;
}

}  // namespace tutti::runtime
