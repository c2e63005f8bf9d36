#include "compiler/plan/plan.hpp"

#include <fmt/format.h>

#include <array>

namespace tutti::compiler {
namespace {

std::string blocks_text(Plan::Place place, std::int64_t blocks) {
  constexpr std::array names{"input", "output", "scratch"};
  if (blocks == 1) return fmt::format("{}[{}]", names[place.buffer], place.block);
  return fmt::format("{}[{}..{}]", names[place.buffer], place.block, place.block + blocks);
}

std::string part_text(Opcode opcode, const Plan::Part& part) {
  std::string source = opcode == Opcode::receive ? "message" : blocks_text(part.source, part.blocks);
  if (opcode == Opcode::send) return source;
  const std::string target = blocks_text(part.target, part.blocks);
  if (part.form == Form::store) return fmt::format("{} = {}", target, source);
  const std::string other = blocks_text(part.other, part.blocks);
  const bool first = part.form == Form::before;
  return fmt::format("{} = {} + {}", target, first ? source : other, first ? other : source);
}

std::string operation_text(const Plan& plan, const Plan::Operation& operation) {
  std::string text{name_of(operation.opcode)};
  if (operation.link != Plan::none) {
    text +=
        fmt::format(" {} {}", operation.opcode == Opcode::send ? "to" : "from", plan.peers[operation.link]);
  }
  for (auto i = operation.parts.begin; i != operation.parts.end; ++i) {
    text += (i == operation.parts.begin ? ": " : ", ") + part_text(operation.opcode, plan.parts[i]);
  }
  for (auto i = operation.dependences.begin; i != operation.dependences.end; ++i) {
    const Plan::Dependence& dependence = plan.dependences[i];
    text += fmt::format("; {} #{}", dependence.aligned ? "follows" : "awaits", dependence.operation);
  }
  return text;
}

}  // namespace

std::string_view name_of(Opcode opcode) {
  constexpr std::array names{"send", "receive", "local", "end"};
  return names[static_cast<std::size_t>(opcode)];
}

std::string_view name_of(Form form) {
  constexpr std::array names{"empty", "store", "before", "after", "several"};
  return names[static_cast<std::size_t>(form)];
}

std::string_view name_of(Transport transport) {
  switch (transport) {
    case Transport::shm: return "shm";
    case Transport::verbs: return "verbs";
    case Transport::tcp: return "tcp";
  }
  return {};
}

std::vector<std::string_view> transport_names() {
  std::vector<std::string_view> names;
  for (std::string_view name; !(name = name_of(static_cast<Transport>(names.size()))).empty();)
    names.push_back(name);
  return names;
}

std::string place_of(const Plan& plan, const Plan::Operation& operation) {
  const Plan::SourceLine& line = plan.lines[operation.line];
  return fmt::format("{}:{}", line.file, line.number);
}

std::string to_text(const Plan& plan) {
  std::string text =
      fmt::format("plan {}: {} steps, {} pieces, {} blocks of scratch, peers [{}]\n", plan.name,
                  plan.steps.size(), plan.pieces, plan.scratch_blocks, fmt::join(plan.peers, ", "));
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    text += fmt::format("step {}\n", step);
    for (auto i = plan.steps[step].begin; i != plan.steps[step].end; ++i) {
      const Plan::Operation& operation = plan.operations[i];
      text += fmt::format("  #{:<3} L{:<3} {:<66} # {}\n", i, operation.label,
                          operation_text(plan, operation), place_of(plan, operation));
    }
  }
  text += "shape\n";
  for (std::size_t label = 0; label + 1 < plan.shape.size(); ++label) {
    const Plan::Node& node = plan.shape[label];
    text += fmt::format("  L{:<3} {} {}, then L{}\n", label, name_of(node.opcode), name_of(node.form),
                        fmt::join(node.successors, " or L"));
  }
  return text + fmt::format("  L{:<3} end\n", plan.shape.size() - 1);
}

}  // namespace tutti::compiler
