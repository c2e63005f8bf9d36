#include "compiler/backends/llvm/blueprint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "compiler/plan/program.hpp"
#include "compiler/plan/type_names.hpp"

namespace tutti::compiler {
namespace {

using Words = std::array<std::uint64_t, Blueprint::words>;

static_assert(std::has_unique_object_representations_v<engine::Operation>);

/// The link, the tag, the parts and the route come first, and stay bindings, so that other ranks and groups
/// can share the code.
constexpr std::size_t first_foldable_word = offsetof(engine::Operation, label) / sizeof(std::uint64_t);

void fold_in(Blueprint::Node& node, const engine::Operation& operation) {
  const auto words = std::bit_cast<Words>(operation);
  for (std::size_t i = first_foldable_word; i < words.size(); ++i) {
    if (!node.performs) node.constants[i] = words[i];
    if (node.constants[i] != words[i]) node.constants[i].reset();
  }
  node.performs = true;
  node.routed |= operation.routed;
  const std::uint32_t next = (&operation + 1)->label;
  if (std::find(node.successors.begin(), node.successors.end(), next) == node.successors.end())
    node.successors.push_back(next);
}

std::string name_for(const Plan& plan, const Plan::Node& node, const std::set<int>& peers) {
  if (node.opcode == Opcode::end) return "done";
  std::string name = fmt::format("line{}.{}", plan.lines[node.line].number, name_of(node.opcode));
  if (peers.size() == 1)
    name += fmt::format(".{}.rank{}", node.opcode == Opcode::send ? "to" : "from", *peers.begin());
  return name;
}

}  // namespace

Blueprint make_blueprint(const Program& program) {
  const Plan& plan = program.plan();
  Blueprint blueprint{.nodes = std::vector<Blueprint::Node>(plan.shape.size()),
                      .combine = "tutti_combine_by_pointer"};
  if (const auto& built_in = program.reduction().built_in) {
    blueprint.combine =
        fmt::format("tutti_combine_{}_{}", name_of(built_in->first), name_of(built_in->second));
  }
  const std::vector<engine::Operation> operations = program.planned_operations();
  std::vector<std::set<int>> peers(plan.shape.size());
  for (const Plan::Range step : plan.steps) {
    if (const engine::Operation& first = operations[step.begin]; first.streamed) {
      blueprint.nodes[first.label].streams = true;
      if (!first.chained) continue;
    }
    for (auto i = step.begin; i != step.end; ++i) {
      const Plan::Operation& planned = plan.operations[i];
      fold_in(blueprint.nodes[planned.label], operations[i]);
      if (planned.link != Plan::none) peers[planned.label].insert(plan.peers[planned.link]);
    }
  }
  for (std::size_t label = 0; label < plan.shape.size(); ++label) {
    Blueprint::Node& node = blueprint.nodes[label];
    node.opcode = plan.shape[label].opcode;
    node.form = plan.shape[label].form;
    node.name = name_for(plan, plan.shape[label], peers[label]);
  }
  return blueprint;
}

std::string steps_left_to_library(const Program& program) {
  const Plan& plan = program.plan();
  // Steps of one statement share a line, since a ring has thousands.
  std::map<std::pair<std::uint32_t, bool>, std::vector<std::size_t>> steps_by_line;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    const std::uint32_t first = plan.steps[step].begin;
    if (const engine::Operation& operation = program.operations()[first]; operation.streamed)
      steps_by_line[{plan.operations[first].line, operation.chained}].push_back(step);
  }
  std::string text;
  for (const auto& [line, steps] : steps_by_line) {
    const std::string which = steps.size() == 1 ? fmt::format("step {} has", steps.front())
                                                : fmt::format("{} steps from {} to {} have", steps.size(),
                                                              steps.front(), steps.back());
    text += fmt::format("; line {}: {} a long transfer, which is left to the library{}\n",
                        plan.lines[line.first].number, which,
                        line.second ? ", unless the call is persistent" : "");
  }
  return text;
}

std::string key_of(const Blueprint& blueprint) {
  std::string key = blueprint.combine;
  for (const Blueprint::Node& node : blueprint.nodes) {
    key += fmt::format("\n{} {} {:d}{:d}{:d} >{}", name_of(node.opcode), name_of(node.form), node.performs,
                       node.streams, node.routed, fmt::join(node.successors, ","));
    for (const auto& word : node.constants) key += word ? fmt::format(" {:x}", *word) : " ?";
  }
  return key;
}

}  // namespace tutti::compiler
