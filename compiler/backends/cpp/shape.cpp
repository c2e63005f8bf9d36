#include "compiler/backends/cpp/shape.hpp"

#include <algorithm>

#include "compiler/base/hash.hpp"

namespace tutti::compiler {
namespace {

constexpr std::uint64_t end_key = 0;

/// The file's name is left out, since it depends on how the schedule was found.
std::uint64_t statement_key(const Plan::SourceLine& line) {
  return Hash{}.add(line.number).add(line.text).value();
}

/// Puts a new node at `label`, or adds to the one that has its key. Returns where it is.
std::size_t absorb(SharedShape& shape, const SharedShape::Node& node, std::size_t label) {
  const std::size_t known = shape.label_of(node.key);
  if (known != shape.nodes.size()) {
    shape.nodes[known].successors.insert(node.successors.begin(), node.successors.end());
    return known;
  }
  shape.nodes.insert(shape.nodes.begin() + static_cast<std::ptrdiff_t>(label), node);
  return label;
}

}  // namespace

std::uint64_t node_key(const Plan& plan, const Plan::Node& node) {
  if (node.opcode == Opcode::end) return end_key;
  const std::uint64_t statement = statement_key(plan.lines[node.line]);
  return Hash{}.add(statement).add(node.opcode).add(node.form).add(node.opens_step).value();
}

SharedShape::SharedShape(const Plan& plan, std::string first_example) : example(std::move(first_example)) {
  std::vector<std::uint64_t> keys;
  keys.reserve(plan.shape.size());
  for (const Plan::Node& node : plan.shape) keys.push_back(node_key(plan, node));
  for (std::size_t label = 0; label + 1 < plan.shape.size(); ++label) {
    const Plan::Node& own = plan.shape[label];
    Node node{keys[label], own.opcode, own.form, own.opens_step, plan.lines[own.line]};
    for (const std::uint32_t successor : own.successors) node.successors.insert(keys[successor]);
    absorb(*this, node, nodes.size());
  }
  nodes.push_back({end_key});
}

void SharedShape::merge(const SharedShape& other) {
  // A new node follows the one that it followed there, so that the code reads in the order that it runs.
  std::size_t next = 0;
  for (const Node& node : other.nodes) next = absorb(*this, node, next) + 1;
}

std::size_t SharedShape::label_of(std::uint64_t key) const {
  const auto found =
      std::find_if(nodes.begin(), nodes.end(), [&](const Node& node) { return node.key == key; });
  return static_cast<std::size_t>(found - nodes.begin());
}

void ShapeSet::add(const Plan& plan, const std::string& example) {
  std::set<std::uint64_t> statements;
  for (const Plan::SourceLine& line : plan.lines) statements.insert(statement_key(line));
  const SharedShape shape(plan, example);
  const auto [entry, is_new] = by_statements_.try_emplace(std::move(statements), shape);
  if (!is_new) entry->second.merge(shape);
}

std::vector<SharedShape> ShapeSet::shapes() const {
  std::vector<SharedShape> all;
  std::size_t nodes = 0;
  for (const auto& [statements, shape] : by_statements_) nodes += all.emplace_back(shape).nodes.size();
  std::stable_sort(all.begin(), all.end(), [](const SharedShape& a, const SharedShape& b) {
    return a.nodes.size() < b.nodes.size();
  });
  if (nodes <= max_nodes) return all;
  SharedShape whole = all.back();
  for (const SharedShape& shape : all) whole.merge(shape);
  whole.example = "every rank";
  return {whole};
}

}  // namespace tutti::compiler
