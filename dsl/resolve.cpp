#include "dsl/resolve.hpp"

#include <fmt/core.h>

#include <utility>

namespace tutti::dsl {

std::string one_line(const Node& node) {
  std::string text;
  bool in_comment = false;
  for (const char c : node.text) {
    in_comment = c == '#' || (in_comment && c != '\n');
    if (!in_comment && !is_space(c)) {
      text += c;
    } else if (!text.ends_with(' ')) {
      text += ' ';
    }
  }
  return text;
}

std::string claim_text(const Node& claim) {
  return claim.children.size() > 1 ? std::string(unquoted(claim.last())) : one_line(claim.first());
}

void Resolver::function_or_pattern(const Node& node) {
  const FunctionSyntax function(node);
  for (const Node& name : function.parameters) declare_parameter(name);
  const Node& body = function.body;
  if (body.tag == Tag::expression) {
    expression(body);
  } else {
    block(body);
    if (routine_.returns_value) {
      fail_if_reached(Code::type, function.name,
                      fmt::format("`{}` ended without returning a value", routine_.name));
    }
  }
  finish(node);
}

void Resolver::schedule(const Node& node) {
  const ScheduleSyntax schedule(node);
  kind_ = schedule.kind;
  std::int32_t number = 0;
  for (const Node& parameter : schedule.parameters) {
    const auto [name, default_value] = parameter.parts<2>();
    const Label given = emit(Op::argument, name, number++);
    expression(default_value);
    land(given);
    emit(Op::parameter, name, declare_parameter(name));
  }
  for (const Node& child : schedule.statements) {
    if (child.tag == Tag::require || child.tag == Tag::pieces) {
      preamble(child);
    } else {
      statement(child);
    }
  }
  finish(node);
}

void Resolver::constant(const Node& node) {
  is_constant_ = true;
  expression(node);
  finish(node);
}

Resolver::Label Resolver::emit(Op op, const Node& at, std::int32_t slot, std::int64_t number) {
  routine_.code.push_back({op, slot, number, at.where});
  return routine_.code.size() - 1;
}

void Resolver::jump_back(Label target, const Node& at) {
  emit(Op::jump, at, 0, static_cast<std::int64_t>(target));
}

void Resolver::land(Label jump) {
  routine_.code[jump].number = static_cast<std::int64_t>(routine_.code.size());
}

std::int32_t Resolver::add_text(Wording text) {
  routine_.texts.push_back(std::move(text));
  return static_cast<std::int32_t>(routine_.texts.size() - 1);
}

void Resolver::fail_if_reached(Code code, const Node& at, std::string text) {
  emit(Op::fail, at, add_text({std::move(text), code}));
}

std::int32_t Resolver::declare_parameter(const Node& name) {
  if (const Scopes::Variable* earlier = scopes_.find(name.text)) defined_twice(name, earlier->where);
  return scopes_.declare(name, false);
}

void Resolver::finish(const Node& at) {
  emit(Op::leave, at, 0, routine_.returns_value ? 1 : 0);
  routine_.slots = scopes_.most_slots();
}

}  // namespace tutti::dsl
