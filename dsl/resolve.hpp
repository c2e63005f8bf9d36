// Resolves the names in one definition, and writes its instructions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/names.hpp"

namespace tutti::dsl {

/// A piece of syntax on one line, without its comments, to quote in a message.
std::string one_line(const Node& node);

/// The message of a `require` or an `assert`, or else its condition.
std::string claim_text(const Node& claim);

/// Throws `Error` for the faults that count even in code that never runs. Any other fault that it can see
/// becomes a `fail` instruction.
class Resolver {
 public:
  Resolver(Routine& routine, const Callables& callables) : routine_(routine), callables_(callables) {}

  void function_or_pattern(const Node& node);
  void schedule(const Node& node);
  void constant(const Node& node);

 private:
  using Label = std::size_t;  ///< The place of an instruction.

  Label emit(Op op, const Node& at, std::int32_t slot = 0, std::int64_t number = 0);
  void jump_back(Label target, const Node& at);
  /// Makes a jump that was emitted earlier go to the next instruction.
  void land(Label jump);
  std::int32_t add_text(Wording text);
  void fail_if_reached(Code code, const Node& at, std::string text);
  std::int32_t declare_parameter(const Node& name);
  void finish(const Node& at);

  // resolve_statement.cpp
  void block(const Node& node);
  void statement(const Node& node);
  void require_pattern_or_schedule(const Node& node) const;
  void message_transfer(const Node& node, Op op);
  void local_transfer(const Node& node, Op op);
  void reduce(const Node& node);
  void among(const Node& node);
  void step(const Node& node);
  void assignment(const Node& node);
  void choice(const Node& node);
  void for_loop(const Node& node);
  void together(const Node& node);
  void while_loop(const Node& node);
  void leave(const Node& node);
  void assertion(const Node& node);
  void show_variables(const Node& node, std::vector<std::string>& shown);
  void preamble(const Node& node);
  void scratch(const Node& node);

  // resolve_expression.cpp
  void expression(const Node& node);
  void operand(const Node& node);
  void integer(const Node& node);
  void variable(const Node& name);
  [[noreturn]] void unknown_variable(const Node& name) const;
  void call(const Node& node, bool wants_value);
  void builtin(const Node& call);
  void list(const Node& node);
  void comprehension(const Node& node);
  Label begin_loop(const Node& node);
  void end_loop(Label next, const Node& node);

  Routine& routine_;
  const Callables& callables_;
  Scopes scopes_;
  std::optional<Kind> kind_;  ///< Known only in a schedule.
  bool is_constant_ = false;
  // What a `return` must end.
  int open_steps_ = 0;
  int open_amongs_ = 0;
  int open_togethers_ = 0;

  bool has_pieces_ = false;
};

}  // namespace tutti::dsl
