// Runs the instructions of a schedule for one rank.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/expand/groups.hpp"
#include "compiler/expand/recorder.hpp"
#include "dsl/routine.hpp"

namespace tutti::compiler::evaluation {

/// Good for one run.
class Evaluator {
 public:
  /// `arguments` has the caller's value, if any, for each parameter of the schedule.
  Evaluator(Budget& budget, Groups& groups, Recorder& recorder,
            std::span<const std::optional<Value>> arguments)
      : budget_(budget), groups_(groups), recorder_(recorder), arguments_(arguments) {}

  /// Gives the refusal if a `require` is false. Throws `dsl::Error`.
  std::optional<Refusal> run(const dsl::Routine& routine);

  /// What a function returned.
  [[nodiscard]] const Value& result() const { return stack_.back(); }

 private:
  struct Frame {
    const dsl::Routine* routine = nullptr;
    const dsl::Instruction* next = nullptr;  ///< Null when the run has ended.
    std::size_t base = 0;                    ///< Where its slots start on the stack.
  };

  void execute(const dsl::Instruction& at);
  [[nodiscard]] dsl::Diagnostic diagnose(const EvaluationError& fault, const dsl::Location& where) const;

  Value& slot(std::int32_t number) { return stack_[frame_.base + static_cast<std::size_t>(number)]; }
  Value& top() { return stack_.back(); }
  void push(Value value) { stack_.push_back(std::move(value)); }
  void push_integer(Integer number) { stack_.emplace_back().number = number; }
  Value pop();
  std::span<const Value> topmost(Integer count);
  void drop(Integer count) { stack_.resize(stack_.size() - static_cast<std::size_t>(count)); }
  void jump_if(bool condition, const dsl::Instruction& at);
  [[nodiscard]] const dsl::Wording& text(const dsl::Instruction& at) const;

  template <typename Operation>
  void on_integers(std::string_view sign, Operation operation);
  void compare_equal(bool wanted);
  void contains();
  void join_top_two();
  void short_circuit(bool decisive, const dsl::Instruction& at);
  void next_element(const dsl::Instruction& at);
  void call_builtin(const dsl::Instruction& at);
  void enter(const dsl::Routine& routine);
  void leave(bool with_value);
  void append();
  void index();
  void set_parameter(const dsl::Instruction& at);
  void begin_iteration(const dsl::Instruction& at);
  void refuse(const dsl::Instruction& at);
  void store_element(const dsl::Instruction& at);
  void take_argument(const dsl::Instruction& at);
  [[noreturn]] void report(const dsl::Wording& failure);
  void skip_empty(const dsl::Instruction& at);
  void signal_or_wait(Action action, const dsl::Instruction& at);
  void transfer(Action action, const dsl::Instruction& at);

  Budget& budget_;
  Groups& groups_;
  Recorder& recorder_;
  std::span<const std::optional<Value>> arguments_;
  std::vector<Value> stack_;
  std::vector<Frame> callers_;
  Frame frame_;
  std::optional<Refusal> refusal_;
};

}  // namespace tutti::compiler::evaluation
