#include "runtime/engine/executor.hpp"

#include <tutti/routed.hpp>

namespace tutti::runtime {

void Executor::release() {
  call_ = {};
  program_ = nullptr;
  streaming_ = looks_ahead_ = false;
  lookahead_ = {};
  stream_ = {};
  scratch_.release();
}

engine::Progress Executor::interpret() {
  const Plan::Operation* planned = program_->plan().operations.data() + (call_.next - call_.operations);
  for (const engine::Operation* end = &program_->operations().back(); call_.next != end;
       ++call_.next, ++planned) {
    const engine::Operation& operation = *call_.next;
    if (operation.streamed) return engine::Progress::long_step;
    if (!engine::may_overwrite(call_, operation)) return engine::Progress::waiting;
    if (planned->opcode == Opcode::local) {
      engine::local(call_, operation, planned->form);
    } else if (planned->opcode == Opcode::send ? !engine::send(call_, operation, planned->form)
                                               : !engine::receive(call_, operation, planned->form)) {
      return engine::Progress::waiting;
    }
  }
  return engine::Progress::done;
}

void Executor::open_step() {
  stream_.open(call_, *program_);
  streaming_ = true;
}

bool Executor::advance_by_steps() {
  bool done = false;
  lookahead_.grant();
  while (!streaming_ || stream_.advance()) {
    streaming_ = false;
    done = at_end();
    if (done) break;
    const engine::Progress progress = perform_short_steps();
    done = progress == engine::Progress::done;
    if (progress != engine::Progress::long_step) break;
    lookahead_.grant();
    open_step();
  }
  if (!done) lookahead_.grant();
  return (!call_.unsettled || settle()) && done && finish();
}

bool Executor::settle() {
  call_.unsettled = false;
  for (const engine::Operation& operation : program_->operations()) {
    if (operation.port == nullptr || !operation.port->unsettled) continue;
    link_of(operation).settle();
    call_.unsettled |= operation.port->unsettled;
  }
  return !call_.unsettled;
}

void Executor::hand_over() {
  if (!streaming_ && !at_end()) open_step();
}

bool Executor::note_stall() {
  hand_over();
  return streaming_ && stream_.note_stall();
}

const std::vector<Awaited>& Executor::awaited() {
  awaited_.clear();
  if (streaming_) {
    stream_.for_each_awaited([&](const StepOperation& operation) {
      awaited_.push_back({&link_of(operation.bound()), &operation.planned()});
    });
  }
  if (const engine::Operation* send = looks_ahead_ ? Lookahead::unacknowledged_send(call_) : nullptr)
    awaited_.push_back({&link_of(*send), &program_->plan().operations[send->route->operation]});
  if (!call_.unsettled) return awaited_;
  for (const engine::Operation& operation : program_->operations()) {
    if (operation.port != nullptr && operation.port->unsettled)
      awaited_.push_back({&link_of(operation), nullptr});
  }
  return awaited_;
}

}  // namespace tutti::runtime
