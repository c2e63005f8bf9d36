#include "compiler/expand/evaluator.hpp"

#include <functional>
#include <type_traits>
#include <utility>

#include "compiler/expand/arithmetic.hpp"
#include "compiler/expand/builtins.hpp"
#include "compiler/expand/lists.hpp"

namespace tutti::compiler::evaluation {
namespace {

using dsl::Instruction;
using dsl::Op;

constexpr std::size_t usual_stack_values = 64;
constexpr std::size_t most_callers_shown = 4;
constexpr Integer steps_per_call = 4;

[[noreturn]] void not_integers(std::string_view sign, const Value& a, const Value& b) {
  std::string_view advice;
  if (sign == "+" && a.list && b.list) advice = "; `++` joins lists and views";
  if (a.type == Type::boolean) advice = "; join conditions with `and` or `or`";
  fail(Code::type, "`{}` takes two integers, not {} and {}{}", sign, describe(a), describe(b), advice);
}

}  // namespace

std::optional<Refusal> Evaluator::run(const dsl::Routine& routine) {
  stack_.reserve(routine.slots + usual_stack_values);
  stack_.resize(routine.slots);
  frame_ = {&routine, routine.code.data(), 0};
  const Instruction* at = frame_.next;
  try {
    // Instructions are paid for at jumps, calls and returns, so a limit is reported at the loop that met it.
    for (Integer unpaid = 1; frame_.next != nullptr; ++unpaid) {
      at = frame_.next++;
      if (at->op == Op::jump || at->op == Op::call || at->op == Op::leave)
        budget_.charge(std::exchange(unpaid, 0));
      execute(*at);
    }
  } catch (const EvaluationError& fault) {
    throw dsl::Error(diagnose(fault, at->where));
  }
  return std::move(refusal_);
}

/// It has no `default`, so that an instruction without a case fails to compile.
[[gnu::always_inline]] inline void Evaluator::execute(const Instruction& at) {
  switch (at.op) {
    case Op::integer: push_integer(at.number); break;
    case Op::boolean: push(boolean_value(at.number == 1)); break;
    case Op::load: stack_.push_back(slot(at.slot)); break;
    case Op::store: slot(at.slot) = pop(); break;
    case Op::rank: push_integer(groups_.rank()); break;
    case Op::size: push_integer(groups_.size()); break;
    case Op::less: on_integers("<", std::less()); break;
    case Op::less_equal: on_integers("<=", std::less_equal()); break;
    case Op::greater: on_integers(">", std::greater()); break;
    case Op::greater_equal: on_integers(">=", std::greater_equal()); break;
    case Op::bit_or: on_integers("|", std::bit_or()); break;
    case Op::bit_xor: on_integers("^", std::bit_xor()); break;
    case Op::bit_and: on_integers("&", std::bit_and()); break;
    case Op::shift_left: on_integers("<<", shift_left); break;
    case Op::shift_right: on_integers(">>", shift_right); break;
    case Op::add: on_integers("+", add); break;
    case Op::subtract: on_integers("-", subtract); break;
    case Op::multiply: on_integers("*", multiply); break;
    case Op::divide: on_integers("/", divide); break;
    case Op::modulo: on_integers("%", modulo); break;
    case Op::equal: compare_equal(true); break;
    case Op::not_equal: compare_equal(false); break;
    case Op::jump: jump_if(true, at); break;
    case Op::jump_if: jump_if(as_boolean(pop(), "a condition"), at); break;
    case Op::jump_unless: jump_if(!as_boolean(pop(), "a condition"), at); break;
    case Op::next: next_element(at); break;
    case Op::store_element: store_element(at); break;
    case Op::argument: take_argument(at); break;
    case Op::parameter: set_parameter(at); break;
    case Op::list: push(list_value(List::make(budget_))); break;
    case Op::append: append(); break;
    case Op::index: index(); break;
    case Op::builtin: call_builtin(at); break;
    case Op::root:
      recorder_.check_exists(Op::root);
      push_integer(groups_.root());
      break;
    case Op::hosts: push(groups_.ranks_by(Level::hosts)); break;
    case Op::level: push(groups_.ranks_by(static_cast<Level>(at.slot))); break;
    case Op::host_index: push_integer(groups_.host_index()); break;
    case Op::input: push(recorder_.buffer(Buffer::input)); break;
    case Op::output: push(recorder_.buffer(Buffer::output)); break;
    case Op::negate: top().number = subtract(0, as_integer(top(), "the operand of `-`")); break;
    case Op::complement: top().number = ~as_integer(top(), "the operand of `~`"); break;
    case Op::logical_not: top() = boolean_value(!as_boolean(top(), "the operand of `not`")); break;
    case Op::contains: contains(); break;
    case Op::concatenate: join_top_two(); break;
    case Op::range:
      on_integers("..", [this](Integer a, Integer b) { return range(budget_, a, b, 1); });
      break;
    case Op::power: on_integers("**", power); break;
    case Op::logical_or: short_circuit(true, at); break;
    case Op::logical_and: short_circuit(false, at); break;
    case Op::condition: as_boolean(top(), "each side of `and` and `or`"); break;
    case Op::iterate: begin_iteration(at); break;
    case Op::call: enter(*frame_.routine->callees[static_cast<std::size_t>(at.slot)]); break;
    case Op::leave: leave(at.number == 1); break;
    case Op::fail: report(text(at));
    case Op::refuse: refuse(at); break;
    case Op::preamble: recorder_.check_preamble(); break;
    case Op::pieces: recorder_.set_pieces(pop(), at.where); break;
    case Op::scratch: top() = recorder_.scratch(top(), text(at).text, at.where); break;
    case Op::scratch_like: top() = recorder_.scratch_like(top(), text(at).text, at.where); break;
    case Op::begin_step: recorder_.begin_step(at.where); break;
    case Op::end_step: recorder_.end_step(); break;
    case Op::begin_together: recorder_.begin_together(); break;
    case Op::begin_pass: recorder_.begin_pass(); break;
    case Op::end_together: recorder_.end_together(at.number); break;
    case Op::begin_among: jump_if(!groups_.enter(pop()), at); break;
    case Op::end_among: groups_.leave(at.number); break;
    case Op::reduction: recorder_.check_reduction(); break;
    case Op::skip_empty: skip_empty(at); break;
    case Op::send: transfer(Action::send, at); break;
    case Op::recv: transfer(Action::recv, at); break;
    case Op::reduce: transfer(Action::reduce, at); break;
    case Op::copy: transfer(Action::copy, at); break;
    case Op::combine: transfer(Action::combine, at); break;
    case Op::signal: signal_or_wait(Action::send, at); break;
    case Op::wait: signal_or_wait(Action::recv, at); break;
  }
}

dsl::Diagnostic Evaluator::diagnose(const EvaluationError& fault, const dsl::Location& where) const {
  dsl::Diagnostic diagnostic{fault.code(), dsl::remark_at(where, fault.what()), {}};
  const dsl::Routine* callee = frame_.routine;
  const Instruction* shown = nullptr;
  for (auto caller = callers_.rbegin(); caller != callers_.rend(); callee = (caller++)->routine) {
    const Instruction* call = caller->next - 1;
    const bool outermost = caller + 1 == callers_.rend();
    if (call == shown || (diagnostic.notes.size() >= most_callers_shown && !outermost)) continue;
    diagnostic.notes.push_back(
        dsl::remark_at(call->where, fmt::format("`{}` was called here", callee->name)));
    shown = call;
  }
  return diagnostic;
}

inline Value Evaluator::pop() {
  Value value = std::move(stack_.back());
  stack_.pop_back();
  return value;
}

std::span<const Value> Evaluator::topmost(Integer count) {
  return std::span(stack_).last(static_cast<std::size_t>(count));
}

inline void Evaluator::jump_if(bool condition, const Instruction& at) {
  if (condition) frame_.next = frame_.routine->code.data() + at.number;
}

const dsl::Wording& Evaluator::text(const Instruction& at) const {
  return frame_.routine->texts[static_cast<std::size_t>(at.slot)];
}

template <typename Operation>
[[gnu::always_inline]] inline void Evaluator::on_integers(std::string_view sign, Operation operation) {
  Value& a = stack_[stack_.size() - 2];
  const Value& b = top();
  if (a.type != Type::integer || b.type != Type::integer) not_integers(sign, a, b);
  using Result = decltype(operation(a.number, b.number));
  if constexpr (std::is_same_v<Result, Value>) {
    a = operation(a.number, b.number);
  } else {
    a.number = operation(a.number, b.number);
    if constexpr (std::is_same_v<Result, bool>) a.type = Type::boolean;
  }
  stack_.pop_back();
}

void Evaluator::compare_equal(bool wanted) {
  const Value right = pop();
  top() = boolean_value(equal(top(), right) == wanted);
}

void Evaluator::contains() {
  const Value list = pop();
  top() = boolean_value(find(as_list(list, "what follows `in`"), top()).has_value());
}

void Evaluator::join_top_two() {
  const Value right = pop();
  // In `xs = xs ++ more`, letting go of the old `xs` early lets the list grow in place.
  if (frame_.next->op == Op::store) slot(frame_.next->slot) = {};
  top() = concatenate(std::move(top()), right);
}

void Evaluator::short_circuit(bool decisive, const Instruction& at) {
  const bool decided = as_boolean(top(), "each side of `and` and `or`") == decisive;
  if (!decided) stack_.pop_back();
  jump_if(decided, at);
}

inline void Evaluator::next_element(const Instruction& at) {
  Value& sequence = slot(at.slot);
  Integer& position = slot(at.slot + 1).number;
  const bool done = position == sequence.list->length();
  if (done) {
    sequence = {};
  } else {
    slot(at.slot + 2) = element(sequence, position++);
  }
  jump_if(done, at);
}

void Evaluator::call_builtin(const Instruction& at) {
  Value value = apply_builtin(static_cast<dsl::Builtin>(at.slot), topmost(at.number), budget_);
  drop(at.number);
  push(std::move(value));
}

void Evaluator::enter(const dsl::Routine& routine) {
  if (std::ssize(callers_) == max_calls) {
    fail(Code::limit, "calls nest more than {} deep; does `{}` never stop calling itself?", max_calls,
         routine.name);
  }
  if (std::ssize(stack_) > max_stack_values) {
    fail(Code::limit, "the open calls hold more than {} variables", max_stack_values);
  }
  budget_.charge(static_cast<Integer>(routine.slots) + steps_per_call);
  callers_.push_back(frame_);
  frame_ = {&routine, routine.code.data(), stack_.size() - routine.arguments};
  stack_.resize(frame_.base + routine.slots);
}

void Evaluator::leave(bool with_value) {
  if (callers_.empty()) {
    frame_.next = nullptr;
    return;
  }
  Value value = with_value ? pop() : Value{};
  stack_.resize(frame_.base);
  if (with_value) push(std::move(value));
  frame_ = callers_.back();
  callers_.pop_back();
}

void Evaluator::append() {
  Value last = pop();
  top().list->append(std::move(last));
}

void Evaluator::index() {
  const Value position = pop();
  top() = subscript(top(), position);
}

void Evaluator::set_parameter(const Instruction& at) {
  if (top().type == Type::view) wrong_type(top(), "a parameter", "an integer, a boolean or a list");
  slot(at.slot) = pop();
}

void Evaluator::begin_iteration(const Instruction& at) {
  as_list_or_view(top(), "what `for` goes through");
  slot(at.slot) = pop();
  slot(at.slot + 1) = integer_value(0);
}

void Evaluator::refuse(const Instruction& at) {
  refusal_ = {&at.where, text(at).text};
  frame_.next = nullptr;
}

void Evaluator::store_element(const Instruction& at) {
  Value value = pop();
  assign_element(slot(at.slot), topmost(at.number), std::move(value));
  drop(at.number);
}

void Evaluator::take_argument(const Instruction& at) {
  const std::optional<Value>& given = arguments_[static_cast<std::size_t>(at.slot)];
  if (given) push(*given);
  jump_if(given.has_value(), at);
}

void Evaluator::report(const dsl::Wording& failure) {
  const std::span<const Value> values = topmost(std::ssize(failure.shown));
  std::string words = failure.text;
  for (std::size_t i = 0; i < values.size(); ++i) {
    words += fmt::format("{}{} = {}", i == 0 ? " (" : ", ", failure.shown[i], to_text(values[i]));
  }
  throw EvaluationError(failure.code, values.empty() ? words : words + ")");
}

void Evaluator::skip_empty(const Instruction& at) {
  const bool empty = as_view(top(), "what is transferred").length() == 0;
  if (empty) {
    stack_.pop_back();
    recorder_.empty_transfer();
  }
  jump_if(empty, at);
}

void Evaluator::signal_or_wait(Action action, const Instruction& at) {
  recorder_.message(action, nullptr, groups_.whole_rank(pop()), at.where);
}

void Evaluator::transfer(Action action, const Instruction& at) {
  const Value second = pop();
  const Value first = pop();
  if (action == Action::copy || action == Action::combine) {
    recorder_.local(action, first, second, at.where);
  } else {
    recorder_.message(action, first.list.get(), groups_.whole_rank(second), at.where);
  }
}

}  // namespace tutti::compiler::evaluation
