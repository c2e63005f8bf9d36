// A plan: one rank's schedule as operations that give the right result when performed in order.
#pragma once

#include <cstdint>
#include <string>
#include <tutti/engine.hpp>
#include <vector>

namespace tutti::compiler {

using engine::Form;
using engine::Opcode;
using engine::Transport;

/// A plan knows blocks but not bytes, so it serves every count, type and operator.
struct Plan {
  struct Place {
    std::uint8_t buffer = 0;
    std::int64_t block = 0;
    bool operator==(const Place&) const = default;
  };

  /// `engine::Part`, in blocks.
  struct Part {
    Form form = Form::store;
    std::int64_t blocks = 0;
    Place target;
    Place source;
    Place other;
  };

  /// An earlier operation of the same step that reads what this one writes, or writes what it touches.
  struct Dependence {
    std::uint32_t operation = 0;
    /// They conflict only at equal offsets of their messages, so this one may follow that one byte by byte.
    bool aligned = false;
  };

  struct Range {
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
    [[nodiscard]] std::uint32_t size() const { return end - begin; }
  };

  static constexpr std::uint32_t none = ~std::uint32_t{0};

  struct Operation {
    Opcode opcode = Opcode::local;
    Form form = Form::empty;
    bool has_dependents = false;
    std::uint32_t link = none;      ///< An index into `peers`.
    std::uint32_t previous = none;  ///< The message before it in this step, on its link and in its direction.
    std::uint32_t step = 0;
    std::uint32_t line = 0;  ///< An index into `lines`.
    std::uint32_t label = 0;
    Range parts;
    Range dependences;
  };

  /// A piece of generated code. In a short plan each operation has its own; in a long one, operations from
  /// one statement share it, which turns the schedule's loops back into loops.
  struct Node {
    Opcode opcode = Opcode::end;
    Form form = Form::empty;
    bool opens_step = false;
    std::uint32_t line = 0;
    std::vector<std::uint32_t> successors;  ///< Labels, ascending.
  };

  struct SourceLine {
    std::string file;
    std::uint32_t number = 0;
    std::string text;
  };

  std::string name;  ///< Such as "allreduce ring".
  std::int64_t pieces = 1;
  std::int64_t scratch_blocks = 0;
  /// How many ranks' inputs are combined in this rank's result; 0 if it has none.
  std::uint32_t operands = 0;
  std::vector<int> peers;
  std::vector<Range> steps;  ///< Of operations: each step's sends come first.
  std::vector<Operation> operations;
  std::vector<Part> parts;
  std::vector<Dependence> dependences;
  std::vector<Node> shape;  ///< By label. Control starts at the first, and the last is the end.
  std::vector<SourceLine> lines;
};

std::string_view name_of(Opcode opcode);
std::string_view name_of(Form form);
/// Empty for a value past the last.
std::string_view name_of(Transport transport);
/// In the order of `Transport`.
std::vector<std::string_view> transport_names();

/// Such as "ring.tutti:7".
std::string place_of(const Plan& plan, const Plan::Operation& operation);

/// A listing of the operations, their dependences and the shape.
std::string to_text(const Plan& plan);

}  // namespace tutti::compiler
