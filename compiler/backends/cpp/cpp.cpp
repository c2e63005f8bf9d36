// Each node of the shape becomes a few lines that perform its operation and go on to the next. The primitives
// that they name are always inlined, so the function itself fills slots, builds work requests and posts them.
#include "compiler/backends/cpp/cpp.hpp"

#include <fmt/core.h>

#include "compiler/backends/cpp/quote.hpp"
#include "compiler/backends/guard.hpp"

namespace tutti::compiler {
namespace {

using Node = SharedShape::Node;

/// Beyond this many, the table at `resume` is quicker than testing for each.
constexpr std::size_t most_tested_successors = 4;

std::string label_name(const SharedShape& shape, std::size_t label) {
  const Opcode opcode = shape.nodes[label].opcode;
  return opcode == Opcode::end ? "done" : fmt::format("{}_{}", name_of(opcode), label);
}

std::string purpose_of(const Node& node) {
  const bool sends = node.opcode == Opcode::send;
  if (node.form == Form::empty) return sends ? "Signal the peer." : "Wait for the peer's signal.";
  if (sends) {
    return fmt::format("{} a slot, then post it: a work request, a flag in shared memory or a TCP frame.",
                       node.form == Form::several ? "Gather runs into" : "Fill");
  }
  if (node.form == Form::several) return "Store or reduce each run of the message, straight from its slot.";
  const bool local = node.opcode == Opcode::local;
  if (node.form == Form::store) return local ? "Copy blocks." : "Store the message, straight from its slot.";
  return fmt::format("Reduce {}, as the {} operand.", local ? "local blocks" : "the message in its slot",
                     node.form == Form::before ? "left" : "right");
}

std::string performance_of(const Node& node) {
  const std::string_view opcode = name_of(node.opcode);
  const std::string form = fmt::format("Form::{}", name_of(node.form));
  std::string plain = fmt::format("{}(call, bound<regime>(op), {})", opcode, form);
  plain = node.opcode == Opcode::local
              ? fmt::format("{{\n    {};", plain)
              : fmt::format("if (!{}) {{\n    return pause_at(call, op, Progress::waiting);", plain);
  return fmt::format(R"(  if (is_routed<regime>(op)) {{
    if (const Progress why = {}_routed(call, *op{}); why != Progress::done) return pause_at(call, op, why);
  }} else {}
  }}
)",
                     opcode, node.opcode == Opcode::send ? "" : ", " + form, plain);
}

std::string jumps_of(const SharedShape& shape, const Node& node) {
  std::string code = "  ++op;\n";
  if (node.successors.size() <= most_tested_successors) {
    for (std::size_t label = 0; label < shape.nodes.size(); ++label) {
      if (node.successors.contains(shape.nodes[label].key))
        code += fmt::format("  if (op->label == {}) goto {};\n", label, label_name(shape, label));
    }
  }
  return code + "  goto resume;\n";
}

std::string node_code(const SharedShape& shape, std::size_t label) {
  const Node& node = shape.nodes[label];
  if (node.opcode == Opcode::end) return "\ndone:\n  return pause_at(call, op, Progress::done);\n";
  return fmt::format("\n{}:  // {}:{}: {}\n{}  // {}\n{}{}", label_name(shape, label),
                     as_comment(node.line.file), node.line.number, as_comment(node.line.text),
                     node.opens_step ? "  if (is_long<regime>(op) && !stays_compiled(call, *op)) return "
                                       "pause_at(call, op, Progress::long_step);\n"
                                     : "",
                     purpose_of(node), performance_of(node), jumps_of(shape, node));
}

}  // namespace

std::string to_cpp(const SharedShape& shape, const std::string& name) {
  std::string code = fmt::format(
      "// The shape of {}.\ntemplate <Regime regime>\nProgress {}(Call& call) {{\n"
      "  const Operation* op = call.next;\n{}  switch (op->label) {{\n",
      as_comment(shape.example), name, shape.nodes.size() > 1 ? "resume:\n" : "");
  for (std::size_t label = 0; label + 1 < shape.nodes.size(); ++label)
    code += fmt::format("    case {}: goto {};\n", label, label_name(shape, label));
  code += "    default: goto done;\n  }\n";
  for (std::size_t label = 0; label < shape.nodes.size(); ++label) code += node_code(shape, label);
  return code + "}\n";
}

std::string cpp_preamble() {
  return fmt::format(
      R"(// Each function runs one shape of plan, and resumes where it last had to wait. `op` walks the calling rank's
// bindings: its links, and the offsets and lengths of its blocks. `send`, `receive` and `local` are always
// inlined from <tutti/engine.hpp>, so these functions themselves fill and post the ibv_send_wr chains, poll,
// copy and reduce. The `_routed` forms do the same for a persistent call's long messages over verbs. Any other
// step with a long transfer goes to the library's streaming engine.
#include <tutti/aot.hpp>

namespace {{

using namespace tutti::aot;
using namespace tutti::engine;

// A library with another guard leaves these functions alone, and runs the schedules' text.
[[maybe_unused]] constexpr int guard = guard_of({:#010x});
)",
      protocol_hash());
}

std::string to_cpp(const Plan& plan) {
  return fmt::format("{}\n{}\n}}  // namespace\n", cpp_preamble(),
                     to_cpp(SharedShape(plan, "this plan of " + plan.name), "advance"));
}

}  // namespace tutti::compiler
