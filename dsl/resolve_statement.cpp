#include <fmt/core.h>

#include <algorithm>

#include "dsl/resolve.hpp"

namespace tutti::dsl {
namespace {

/// How many variables a false `assert` quotes.
constexpr std::size_t most_shown = 6;

bool communicates(Tag tag) {
  return tag == Tag::send || tag == Tag::recv || tag == Tag::reduce || tag == Tag::copy ||
         tag == Tag::signal || tag == Tag::wait || tag == Tag::step || tag == Tag::together;
}

}  // namespace

void Resolver::block(const Node& node) {
  const std::size_t scope = scopes_.mark();
  for (const Node& child : node.children) statement(child);
  scopes_.restore(scope);
}

void Resolver::statement(const Node& node) {
  if (communicates(node.tag)) require_pattern_or_schedule(node);
  switch (node.tag) {
    case Tag::send: message_transfer(node, Op::send); break;
    case Tag::recv: message_transfer(node, Op::recv); break;
    case Tag::reduce: reduce(node); break;
    case Tag::copy: local_transfer(node, Op::copy); break;
    case Tag::signal:
    case Tag::wait:
      expression(node.first());
      emit(node.tag == Tag::signal ? Op::signal : Op::wait, node);
      break;
    case Tag::step: step(node); break;
    case Tag::among: among(node); break;
    case Tag::call: call(node, false); break;
    case Tag::let:
    case Tag::var: {
      const auto [name, value] = node.parts<2>();
      expression(value);
      emit(Op::store, node, scopes_.declare(name, node.tag == Tag::var));
      break;
    }
    case Tag::assignment: assignment(node); break;
    case Tag::branch: choice(node); break;
    case Tag::for_loop: for_loop(node); break;
    case Tag::together: together(node); break;
    case Tag::while_loop: while_loop(node); break;
    case Tag::leave: leave(node); break;
    case Tag::assertion: assertion(node); break;
    case Tag::scratch: scratch(node); break;
    default:
      throw Error(Code::syntax, node.where,
                  fmt::format("`{}` must stand directly in a schedule's block",
                              node.tag == Tag::pieces ? "pieces" : "require"));
  }
}

void Resolver::require_pattern_or_schedule(const Node& node) const {
  if (!routine_.returns_value) return;
  throw Error(
      Code::type, node.where,
      fmt::format("`{}` is a `fn`, so it can have no transfers, steps or calls of patterns; make it a "
                  "`pattern`",
                  routine_.name));
}

void Resolver::message_transfer(const Node& node, Op op) {
  const auto [view, peer] = node.parts<2>();
  expression(view);
  const Label empty = emit(Op::skip_empty, view);
  expression(peer);
  emit(op, node);
  land(empty);
}

void Resolver::local_transfer(const Node& node, Op op) {
  expression(node.first());
  expression(node.last());
  emit(op, node);
}

void Resolver::reduce(const Node& node) {
  emit(Op::reduction, node);
  if (node.after_first().front().tag == Tag::into) {
    local_transfer(node, Op::combine);
  } else {
    message_transfer(node, Op::reduce);
  }
}

void Resolver::among(const Node& node) {
  const auto [ranks, body] = node.parts<2>();
  expression(ranks);
  const Label absent = emit(Op::begin_among, node);
  ++open_amongs_;
  block(body);
  --open_amongs_;
  emit(Op::end_among, node, 0, 1);
  land(absent);
}

void Resolver::step(const Node& node) {
  emit(Op::begin_step, node);
  ++open_steps_;
  block(node.first());
  --open_steps_;
  emit(Op::end_step, node);
}

void Resolver::assignment(const Node& node) {
  const Node& name = node.first();
  reject_fixed(name);
  const Scopes::Variable* found = scopes_.find(name.text);
  if (found == nullptr) unknown_variable(name);
  const Scopes::Variable target = *found;
  if (!target.assignable) {
    fail_if_reached(Code::type, node,
                    fmt::format("`{}`, defined on line {}, can't be assigned to: only a `var` can", name.text,
                                target.where.line));
  }
  const std::size_t indices = node.children.size() - 2;
  for (const Node& index : node.after_first().first(indices)) expression(index.first());
  expression(node.last());
  emit(indices == 0 ? Op::store : Op::store_element, node, target.slot, static_cast<std::int64_t>(indices));
}

/// An `if` statement or expression, with all of its `else if`s.
void Resolver::choice(const Node& node) {
  const auto arm = [this](const Node& body) { body.tag == Tag::block ? block(body) : expression(body); };
  std::vector<Label> exits;
  const std::size_t count = node.children.size();
  for (std::size_t i = 0; i + 1 < count; i += 2) {
    const Node& condition = node.children[i];
    expression(condition);
    const Label otherwise = emit(Op::jump_unless, condition);
    arm(node.children[i + 1]);
    if (i + 2 < count) exits.push_back(emit(Op::jump, node));
    land(otherwise);
  }
  if (count % 2 == 1) arm(node.last());
  for (const Label exit : exits) land(exit);
}

void Resolver::for_loop(const Node& node) {
  const std::size_t scope = scopes_.mark();
  const Label next = begin_loop(node);
  block(node.last());
  end_loop(next, node);
  scopes_.restore(scope);
}

void Resolver::together(const Node& node) {
  const std::size_t scope = scopes_.mark();
  emit(Op::begin_together, node);
  const Label next = begin_loop(node);
  emit(Op::begin_pass, node);
  ++open_togethers_;
  block(node.last());
  --open_togethers_;
  end_loop(next, node);
  emit(Op::end_together, node, 0, 1);
  scopes_.restore(scope);
}

void Resolver::while_loop(const Node& node) {
  const auto [condition, body] = node.parts<2>();
  const Label test = routine_.code.size();
  expression(condition);
  const Label done = emit(Op::jump_unless, condition);
  block(body);
  jump_back(test, node);
  land(done);
}

void Resolver::leave(const Node& node) {
  const bool has_value = !node.children.empty();
  if (has_value != routine_.returns_value) {
    fail_if_reached(Code::type, node,
                    has_value ? "only a `fn` returns a value; a bare `return` must be followed by `}` or `;`"
                              : "a `fn` must return a value");
  }
  if (has_value) expression(node.first());
  if (open_steps_ > 0) emit(Op::end_step, node);
  if (open_amongs_ > 0) emit(Op::end_among, node, 0, open_amongs_);
  if (open_togethers_ > 0) emit(Op::end_together, node, 0, open_togethers_);
  emit(Op::leave, node, 0, has_value ? 1 : 0);
}

void Resolver::assertion(const Node& node) {
  const Node& condition = node.first();
  expression(condition);
  const Label holds = emit(Op::jump_if, condition);
  Wording message{
      node.children.size() > 1 ? claim_text(node) : fmt::format("`{}` is false", claim_text(node)),
      Code::assertion};
  show_variables(condition, message.shown);
  emit(Op::fail, node, add_text(std::move(message)));
  land(holds);
}

/// Pushes the variables that an expression names.
void Resolver::show_variables(const Node& node, std::vector<std::string>& shown) {
  if (node.tag == Tag::name && shown.size() < most_shown) {
    const bool readable = scopes_.find(node.text) != nullptr || node.text == "rank" || node.text == "size";
    if (!readable || std::find(shown.begin(), shown.end(), node.text) != shown.end()) return;
    shown.emplace_back(node.text);
    variable(node);
  }
  for (const Node& child : node.tag == Tag::call ? node.after_first() : std::span(node.children))
    show_variables(child, shown);
}

void Resolver::preamble(const Node& node) {
  expression(node.first());
  emit(Op::preamble, node);
  if (node.tag == Tag::require) {
    const Label holds = emit(Op::jump_if, node.first());
    emit(Op::refuse, node, add_text({claim_text(node)}));
    land(holds);
    return;
  }
  if (has_pieces_) throw Error(Code::syntax, node.where, "a schedule may say `pieces` only once");
  has_pieces_ = true;
  emit(Op::pieces, node);
}

void Resolver::scratch(const Node& node) {
  const auto [name, extent] = node.parts<2>();
  const bool counted = extent.tag == Tag::index;
  expression(counted ? extent.first() : extent);
  emit(counted ? Op::scratch : Op::scratch_like, node, add_text({std::string(name.text)}));
  emit(Op::store, node, scopes_.declare(name, false));
}

}  // namespace tutti::dsl
