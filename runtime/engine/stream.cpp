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
  if (messages_.size() < widest_step) messages_.resize(widest_step);
}

void Stream::open(engine::Call& call, const Program& program) {
  const Plan& plan = program.plan();
  const auto first = static_cast<std::uint32_t>(call.next - call.operations);
  const std::uint32_t end = plan.steps[plan.operations[first].step].end;
  step_ = {&call, &program, messages_.data(), first};
  unfinished_ = end_ = messages_.data();
  for (std::uint32_t i = first; i != end; ++i, ++end_) {
    end_->open(step_, i);
    step_.receives_long |= end_->planned().opcode == Opcode::receive && end_->is_long();
  }
}

bool Stream::advance() {
  for (bool active = true; active;) {
    active = false;
    for (Message* message = unfinished_; message != end_; ++message) {
      if (message->finished) continue;
      if (message->bound().skipped) {
        active |= message->finished = message->is_free();
        continue;
      }
      if (!engine::may_overwrite(*step_.call, message->bound())) continue;
      switch (message->planned().opcode) {
        case Opcode::send: active |= advance_send(*message); break;
        case Opcode::receive: active |= advance_receive(*message); break;
        default: active |= advance_local(*message); break;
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

bool Stream::has_turn(const Message& message) const {
  const std::uint32_t previous = message.planned().previous;
  return previous == Plan::none || previous < step_.first || messages_[previous - step_.first].off_link;
}

bool Stream::advance_send(Message& message) {
  if (!has_turn(message)) return false;
  Link& link = link_of(message.bound());
  bool active = false;
  if (message.is_long()) {
    active = link.push(message);
    message.finished = message.moved() == message.bytes();
  } else {
    active = message.finished = engine::send(*step_.call, message.bound(), message.planned().form);
  }
  message.off_link = message.finished;
  if (!active && step_.relieved) link.settle();
  return active;
}

bool Stream::advance_receive(Message& message) {
  const std::uint64_t done_before = message.done();
  bool active = false;
  if (!message.off_link) {
    if (!has_turn(message)) return false;
    Link& link = link_of(message.bound());
    if (message.is_long()) {
      active = link.pull(message);
      message.off_link = message.moved() == message.bytes();
    } else {
      active = message.off_link = take_short(message, link);
      if (message.finished) return true;
    }
    if (!active && step_.relieved) link.settle();
  }
  message.catch_up();
  // Even an empty message waits for its dependences, so that those which follow it also follow them.
  message.finished = message.off_link && message.done() == message.bytes() && message.is_free();
  return active || message.finished || message.done() != done_before;
}

bool Stream::take_short(Message& message, Link& link) {
  if (message.is_free()) {
    message.finished = engine::receive(*step_.call, message.bound(), message.planned().form);
    if (message.finished) return true;
  }
  if (!step_.relieved) return false;
  const std::byte* payload = engine::arrival(link, link.transport(), message.stamp(), message.bytes());
  if (payload == nullptr) {
    link.expect(message);
    return false;
  }
  message.take(payload, message.bytes());
  engine::release(link, link.transport(), message.bytes());
  return true;
}

bool Stream::advance_local(Message& message) {
  const std::uint64_t done_before = message.done();
  if (!message.is_long() && done_before == 0 && message.is_free()) {
    engine::local(*step_.call, message.bound(), message.planned().form);
    return message.finished = true;
  }
  message.advance_local(message.planned().form == Form::store ? copy_slice_bytes : reduction_slice_bytes);
  message.finished = message.done() == message.bytes() && message.is_free();
  return message.finished || message.done() != done_before;
}

}  // namespace tutti::runtime
