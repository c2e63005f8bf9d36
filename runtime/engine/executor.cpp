#include "runtime/engine/executor.hpp"

namespace tutti::runtime {

void Executor::reserve(const Program& program) {
  stream_.reserve(program.widest_step());
  if (program.scratch_bytes() <= scratch_.size()) return;
  scratch_ = Mapping{program.scratch_bytes()};
  call_.buffers[engine::scratch_buffer] = scratch_.data();
}

void Executor::release() { *this = {}; }

void Executor::open_step() {
  stream_.open(call_, *program_);
  streaming_ = true;
}

bool Executor::advance_by_steps() {
  bool done = false;
  while (!streaming_ || stream_.advance()) {
    streaming_ = false;
    done = at_end();
    if (done) break;
    if (code_ != nullptr) {
      const engine::Progress progress = code_(call_);
      done = progress == engine::Progress::done;
      if (progress != engine::Progress::long_step) break;
    }
    open_step();
  }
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

bool Executor::relieve() {
  hand_over();
  return streaming_ && stream_.relieve();
}

const std::vector<Awaited>& Executor::awaited() {
  awaited_.clear();
  if (streaming_) {
    stream_.for_each_awaited(
        [&](const Message& message) { awaited_.push_back({&link_of(message.bound()), &message.planned()}); });
  }
  if (!call_.unsettled) return awaited_;
  for (const engine::Operation& operation : program_->operations()) {
    if (operation.port != nullptr && operation.port->unsettled)
      awaited_.push_back({&link_of(operation), nullptr});
  }
  return awaited_;
}

}  // namespace tutti::runtime
