// Runs one call of a program, on its compiled code if it has any and else as the interpreter.
//
// Either performs short steps in order. The streaming engine gets the long steps, any step that stalls, and,
// in a traced call, every step.
#pragma once

#include "runtime/engine/lookahead.hpp"
#include "runtime/engine/scratch.hpp"
#include "runtime/engine/stream.hpp"

namespace tutti::runtime {

/// A transfer that a call can't finish without its peer.
struct Awaited {
  Link* link = nullptr;
  const Plan::Operation* operation = nullptr;  ///< Null for bytes that a socket has yet to take.
  [[nodiscard]] bool sending() const { return operation == nullptr || operation->opcode == Opcode::send; }
};

class Executor {
 public:
  explicit Executor(ScratchPool& pool) : scratch_(pool) {}

  /// Gets the memory that every call of `program` needs, but for its scratch. The program must be attached.
  void reserve(const Program& program) {
    stream_.reserve(program.widest_step());
    lookahead_.reserve(program);
  }
  /// Drops the call in progress and all memory.
  void release();

  /// Throws if there is no memory for the call's scratch.
  void begin(const Program& program, const void* input, void* output, std::uint64_t number, bool persistent) {
    program_ = &program;
    code_ = program.code();
    // Only an in-place plan writes to `input`, and then it is the caller's output too.
    call_.buffers[engine::input_buffer] = static_cast<std::byte*>(const_cast<void*>(input));
    call_.buffers[engine::output_buffer] = static_cast<std::byte*>(output);
    call_.buffers[engine::scratch_buffer] = scratch_.begin_call(program.scratch_bytes());
    call_.next = call_.operations = program.operations().data();
    call_.number = (number << engine::call_shift) & engine::call_mask;
    call_.reducer = program.reduction().reducer;
    call_.persistent = persistent;
    looks_ahead_ = program.has_routes();
    if (looks_ahead_) [[unlikely]]
      lookahead_.begin(call_, program, number);
  }

  /// Works until the call is done or has to wait. Throws if a link fails.
  bool advance() {
    if (streaming_ || looks_ahead_) return advance_by_steps();
    const engine::Progress progress = perform_short_steps();
    if (progress == engine::Progress::long_step) {
      open_step();
      return advance_by_steps();
    }
    return (!call_.unsettled || settle()) && progress == engine::Progress::done && finish();
  }

  /// The same in the interpreter, which calls `on_step` as each step ends.
  template <class OnStep>
  bool advance_observed(OnStep on_step) {
    while (streaming_ || !at_end()) {
      if (!streaming_) open_step();
      lookahead_.grant();
      if (!stream_.advance()) break;
      streaming_ = false;
      on_step();
    }
    return (!call_.unsettled || settle()) && !streaming_ && finish();
  }

  /// Gives the current step to the streaming engine, which tries all its transfers.
  void hand_over();
  /// The call has stalled: from now on the current step keeps the progress rule at any cost. True if that is
  /// news, so that the step deserves another try.
  bool note_stall();

  /// Changes whenever anything happens.
  [[nodiscard]] std::uint64_t activity() const {
    return stream_.activity() + static_cast<std::uint64_t>(call_.next - call_.operations);
  }

  /// Complete only after `hand_over` or `note_stall`, and valid until it is next asked for.
  const std::vector<Awaited>& awaited();

 private:
  [[nodiscard]] bool at_end() const { return call_.next == &program_->operations().back(); }
  engine::Progress perform_short_steps() { return code_ != nullptr ? code_(call_) : interpret(); }
  engine::Progress interpret();
  void open_step();
  bool advance_by_steps();
  bool settle();
  /// What follows a call's last step. False while a device still reads its buffers.
  bool finish() {
    if (looks_ahead_ && !lookahead_.finish(call_)) return false;
    scratch_.end_call();
    if (const std::uint64_t count = program_->elements_to_divide(); count != 0) [[unlikely]]
      program_->reduction().divider(call_.buffers[engine::output_buffer], count, program_->plan().operands);
    return true;
  }

  engine::Call call_{};
  engine::Advance code_ = nullptr;
  const Program* program_ = nullptr;
  bool streaming_ = false;
  bool looks_ahead_ = false;
  Lookahead lookahead_;
  Stream stream_;
  Scratch scratch_;
  std::vector<Awaited> awaited_;
};

}  // namespace tutti::runtime
