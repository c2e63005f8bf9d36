#include "runtime/aot/aot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tutti/error.hpp>

#include "compiler/backends/cpp/shape.hpp"
#include "compiler/backends/guard.hpp"
#include "dsl/module.hpp"

namespace tutti::api {
namespace {

/// The shape's label for each of the plan's, or nothing if it lacks one.
std::vector<std::uint32_t> labels_in(const aot::Shape& shape, const compiler::Plan& plan) {
  std::vector<std::uint32_t> labels;
  for (const compiler::Plan::Node& node : plan.shape) {
    const auto found = std::find(shape.nodes.begin(), shape.nodes.end(), compiler::node_key(plan, node));
    if (found == shape.nodes.end()) return {};
    labels.push_back(static_cast<std::uint32_t>(found - shape.nodes.begin()));
  }
  return labels;
}

aot::Regime regime_of(const compiler::Program& program) {
  if (program.has_long_step()) return aot::Regime::any;
  aot::Regime regime = aot::Regime::word;
  for (std::size_t i = 0; i < program.plan().operations.size(); ++i) {
    const engine::Operation& operation = program.operations()[i];
    if (operation.transport != engine::Transport::shm || !engine::shm::fits_line(operation.bytes))
      return aot::Regime::any;
    if (operation.part_count != 0 && operation.bytes != aot::word_bytes) regime = aot::Regime::line;
  }
  return regime;
}

}  // namespace

dsl::Definition definition_of(const tutti_compiled& compiled) {
  const auto module = std::make_shared<dsl::Module>();
  for (const aot::File& file : compiled.files) {
    module->sources.push_back({std::string(file.name), std::string(file.text)});
    module->provenance.push_back({.uses = {file.uses.begin(), file.uses.end()}});
  }
  for (dsl::Definition& definition : dsl::load_again(module)) {
    if (definition.name == compiled.name) return std::move(definition);
  }
  throw Error(Cause::schedule,
              fmt::format("the text compiled into this program has no schedule `{}`", compiled.name));
}

compiler::Parameters parameters_of(const tutti_compiled& compiled) {
  compiler::Parameters parameters;
  for (const aot::Parameter& parameter : compiled.parameters)
    parameters.emplace(parameter.name, parameter.value);
  return parameters;
}

bool fits_library(const tutti_compiled& compiled) { return compiled.abi_version == compiler::code_guard(); }

bool lists_size(const tutti_compiled& compiled, int size) {
  return std::binary_search(compiled.sizes.begin(), compiled.sizes.end(), size);
}

bool install_compiled(const tutti_compiled& compiled, compiler::Program& program) {
  for (const aot::Shape& shape : compiled.shapes) {
    const std::vector<std::uint32_t> labels = labels_in(shape, program.plan());
    if (labels.empty()) continue;
    program.relabel(labels);
    program.when_attached([&shape](compiler::Program& attached) {
      attached.install(shape.code[static_cast<std::size_t>(regime_of(attached))], compiler::Engine::aot);
    });
    return true;
  }
  return false;
}

}  // namespace tutti::api
