#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "dsl/resolve.hpp"
#include "dsl/suggest.hpp"

namespace tutti::dsl {
namespace {

struct Operator {
  Tag position;
  std::string_view spelling;
  int precedence;
  Op op;
};

constexpr auto operators = std::to_array<Operator>({
    {Tag::infix, "or", 1, Op::logical_or},    {Tag::infix, "and", 2, Op::logical_and},
    {Tag::prefix, "not", 3, Op::logical_not}, {Tag::infix, "==", 4, Op::equal},
    {Tag::infix, "!=", 4, Op::not_equal},     {Tag::infix, "<", 4, Op::less},
    {Tag::infix, "<=", 4, Op::less_equal},    {Tag::infix, ">", 4, Op::greater},
    {Tag::infix, ">=", 4, Op::greater_equal}, {Tag::infix, "in", 4, Op::contains},
    {Tag::infix, "++", 5, Op::concatenate},   {Tag::infix, "..", 6, Op::range},
    {Tag::infix, "|", 7, Op::bit_or},         {Tag::infix, "^", 8, Op::bit_xor},
    {Tag::infix, "&", 9, Op::bit_and},        {Tag::infix, "<<", 10, Op::shift_left},
    {Tag::infix, ">>", 10, Op::shift_right},  {Tag::infix, "+", 11, Op::add},
    {Tag::infix, "-", 11, Op::subtract},      {Tag::infix, "*", 12, Op::multiply},
    {Tag::infix, "/", 12, Op::divide},        {Tag::infix, "%", 12, Op::modulo},
    {Tag::prefix, "-", 13, Op::negate},       {Tag::prefix, "~", 13, Op::complement},
    {Tag::infix, "**", 14, Op::power},
});

const Operator& operator_of(const Node& node) {
  return *std::find_if(operators.begin(), operators.end(), [&](const Operator& candidate) {
    return candidate.position == node.tag && candidate.spelling == node.text;
  });
}

bool short_circuits(Op op) { return op == Op::logical_or || op == Op::logical_and; }

const BuiltinTraits* find_builtin(std::string_view name) {
  const auto* found = std::find_if(builtin_traits.begin(), builtin_traits.end(),
                                   [&](const BuiltinTraits& builtin) { return builtin.name == name; });
  return found == builtin_traits.end() ? nullptr : found;
}

const LevelFunction* find_level_function(std::string_view name) {
  const auto* found = std::find_if(level_functions.begin(), level_functions.end(),
                                   [&](const LevelFunction& function) { return function.name == name; });
  return found == level_functions.end() ? nullptr : found;
}

void check_argument_count(const Node& call, std::size_t wanted, bool or_more) {
  const std::size_t given = call.children.size() - 1;
  if (given == wanted || (or_more && given > wanted)) return;
  throw Error(Code::type, call.where,
              fmt::format("`{}` takes {}{} argument{}, not {}", call.first().text, or_more ? "at least " : "",
                          wanted, wanted == 1 ? "" : "s", given));
}

}  // namespace

/// Dijkstra's shunting yard: an operator waits until one that binds no tighter follows its right operand.
void Resolver::expression(const Node& node) {
  struct Waiting {
    const Node* node;
    const Operator* meaning;
    Label shortcut;
  };
  std::vector<Waiting> waiting;
  const auto apply_down_to = [&](int precedence) {
    for (; !waiting.empty() && waiting.back().meaning->precedence >= precedence; waiting.pop_back()) {
      const Waiting& top = waiting.back();
      const bool lazy = short_circuits(top.meaning->op);
      emit(lazy ? Op::condition : top.meaning->op, *top.node);
      if (lazy) land(top.shortcut);
    }
  };
  for (const Node& child : node.children) {
    if (child.tag != Tag::prefix && child.tag != Tag::infix) {
      operand(child);
      continue;
    }
    const Operator& meaning = operator_of(child);
    const bool groups_to_the_right = meaning.op == Op::power;
    if (child.tag == Tag::infix) apply_down_to(meaning.precedence + (groups_to_the_right ? 1 : 0));
    waiting.push_back({&child, &meaning, short_circuits(meaning.op) ? emit(meaning.op, child) : 0});
  }
  apply_down_to(0);
}

void Resolver::operand(const Node& node) {
  switch (node.tag) {
    case Tag::integer: integer(node); break;
    case Tag::boolean: emit(Op::boolean, node, 0, node.text == "true" ? 1 : 0); break;
    case Tag::name: variable(node); break;
    case Tag::call: call(node, true); break;
    case Tag::list: list(node); break;
    case Tag::conditional: choice(node); break;
    case Tag::index:
      expression(node.first());
      emit(Op::index, node.first());
      break;
    default: expression(node);
  }
}

void Resolver::integer(const Node& node) {
  const bool hexadecimal = node.text.starts_with("0x") || node.text.starts_with("0X");
  const std::string_view digits = node.text.substr(hexadecimal ? 2 : 0);
  const char* const first = digits.data();
  const char* const last = first + digits.size();
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(first, last, value, hexadecimal ? 16 : 10);
  if (digits.empty() || end != last) {
    throw Error(
        Code::syntax, node.where,
        fmt::format("`{}` is not an integer: write decimal digits, or `0x` and hexadecimal ones", node.text));
  }
  if (error != std::errc()) {
    fail_if_reached(Code::range, node,
                    fmt::format("overflow: {} does not fit in a 64-bit integer", node.text));
  }
  emit(Op::integer, node, 0, value);
}

void Resolver::variable(const Node& name) {
  if (const Scopes::Variable* found = scopes_.find(name.text)) {
    emit(Op::load, name, found->slot);
    return;
  }
  const std::optional<Op> fixed = fixed_name(name.text);
  if (!fixed) unknown_variable(name);
  if (is_constant_ && *fixed != Op::size) {
    throw Error(Code::name, name.where, fmt::format("a parameter may read `size`, but not `{}`", name.text));
  }
  if (std::string why = kind_ ? why_lacking(*kind_, *fixed) : ""; !why.empty()) {
    throw Error(Code::name, name.where, std::move(why));
  }
  emit(*fixed, name);
}

void Resolver::unknown_variable(const Node& name) const {
  const bool callable = find_builtin(name.text) != nullptr || find_level_function(name.text) != nullptr ||
                        callables_.find(name) != nullptr;
  std::vector<std::string> candidates = scopes_.names();
  candidates.insert(candidates.end(), {"true", "false"});
  throw Error(Code::name, name.where,
              callable ? fmt::format("`{0}` is not a variable; to call it, write `{0}(...)`", name.text)
                       : fmt::format("unknown name `{}`{}", name.text, did_you_mean(name.text, candidates)));
}

void Resolver::call(const Node& node, bool wants_value) {
  const Node& name = node.first();
  const Routine* callee = callables_.find(name);
  if (callee != nullptr) {
    check_argument_count(node, callee->arguments, false);
  } else if (const BuiltinTraits* traits = find_builtin(name.text)) {
    check_argument_count(node, traits->arguments, traits->or_more);
  } else if (find_level_function(name.text) != nullptr) {
    check_argument_count(node, 0, false);
  } else {
    throw Error(Code::name, name.where,
                fmt::format("unknown {} `{}`{}", wants_value ? "function" : "pattern", name.text,
                            did_you_mean(name.text, callables_.names())));
  }
  const bool gives_value = callee == nullptr || callee->returns_value;
  if (!gives_value) require_pattern_or_schedule(node);
  if (gives_value != wants_value) {
    fail_if_reached(Code::type, node,
                    gives_value ? fmt::format("`{}` is a function, so its value must be used", name.text)
                                : fmt::format("`{}` is a pattern, so it has no value", name.text));
  }
  for (const Node& argument : node.after_first()) expression(argument);
  if (callee != nullptr) {
    emit(Op::call, node, static_cast<std::int32_t>(routine_.callees.size()));
    routine_.callees.push_back(callee);
  } else {
    builtin(node);
  }
}

/// Applies a built-in to the arguments on the stack.
void Resolver::builtin(const Node& call) {
  const std::string_view name = call.first().text;
  if (const LevelFunction* function = find_level_function(name)) {
    if (is_constant_) {
      throw Error(Code::name, call.where, fmt::format("a parameter may read `size`, but not `{}()`", name));
    }
    emit(Op::level, call, static_cast<std::int32_t>(function->level));
  } else {
    emit(Op::builtin, call, static_cast<std::int32_t>(find_builtin(name) - builtin_traits.data()),
         std::ssize(call.after_first()));
  }
}

void Resolver::list(const Node& node) {
  emit(Op::list, node);
  if (node.children.size() > 1 && node.after_first().front().tag == Tag::for_clause) {
    comprehension(node);
    return;
  }
  for (const Node& element : node.children) {
    expression(element);
    emit(Op::append, element);
  }
}

void Resolver::comprehension(const Node& node) {
  const std::size_t scope = scopes_.mark();
  const std::span<const Node> clauses = node.after_first();
  std::vector<Label> openings;
  for (const Node& clause : clauses) {
    if (clause.tag == Tag::for_clause) {
      openings.push_back(begin_loop(clause));
    } else {
      expression(clause.first());
      openings.push_back(emit(Op::jump_unless, clause.first()));
    }
  }
  expression(node.first());
  emit(Op::append, node);
  for (auto clause = clauses.rbegin(); clause != clauses.rend(); ++clause, openings.pop_back()) {
    if (clause->tag == Tag::for_clause) {
      end_loop(openings.back(), *clause);
    } else {
      land(openings.back());
    }
  }
  scopes_.restore(scope);
}

/// Starts a `for` statement or clause, and declares its variable in the present scope.
Resolver::Label Resolver::begin_loop(const Node& node) {
  const auto [name, list] = node.parts<2>();
  expression(list);
  const std::int32_t slot = scopes_.unnamed_slot();
  scopes_.unnamed_slot();
  scopes_.declare(name, false);
  emit(Op::iterate, list, slot);
  return emit(Op::next, node, slot);
}

void Resolver::end_loop(Label next, const Node& node) {
  jump_back(next, node);
  land(next);
}

}  // namespace tutti::dsl
