// Everything that shapes a program's machine code, and nothing that doesn't, such as addresses.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <tutti/engine.hpp>
#include <vector>

namespace tutti::compiler {

class Program;

struct Blueprint {
  static constexpr std::size_t words = sizeof(engine::Operation) / sizeof(std::uint64_t);

  /// A node of the plan's shape.
  struct Node {
    engine::Opcode opcode = engine::Opcode::end;
    engine::Form form = engine::Form::empty;
    bool performs = false;  ///< Some of its operations are in steps that compiled code may perform.
    bool streams = false;   ///< Some open long steps.
    bool routed = false;    ///< Some that it performs follow a route.
    std::vector<std::uint32_t> successors;
    /// The words of `engine::Operation` that are the same in all that it performs.
    std::array<std::optional<std::uint64_t>, words> constants;
    std::string name;  ///< For people who read the IR.
  };

  std::vector<Node> nodes;  ///< By label.
  std::string combine;      ///< The function in the bitcode that reduces.
};

/// The program must be attached to its links.
Blueprint make_blueprint(const Program& program);

/// Comment lines for a listing, which say what the code leaves to the library; empty if nothing.
std::string steps_left_to_library(const Program& program);

/// Equal only for blueprints that give the same machine code.
std::string key_of(const Blueprint& blueprint);

}  // namespace tutti::compiler
