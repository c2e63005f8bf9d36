// The interface of the plug-in that holds all use of LLVM.
#pragma once

#include <string>
#include <string_view>

#include "compiler/backends/llvm/blueprint.hpp"

namespace tutti::compiler {

/// For one thread at a time. Failures are `std::runtime_error`.
class JitPlugin {
 public:
  virtual ~JitPlugin() = default;

  /// All that shapes the code beside the blueprint: the CPU, its features, LLVM's version and the plug-in's
  /// build.
  virtual std::string environment() = 0;
  /// The optimized IR.
  virtual std::string listing(const Blueprint& blueprint) = 0;
  /// An object file.
  virtual std::string compile(const Blueprint& blueprint) = 0;
  /// Links an object file into the process, for good.
  virtual engine::Advance load(std::string_view object) = 0;
};

/// The plug-in's one symbol. It returns null if the caller was built against other headers.
using OpenJitPlugin = JitPlugin*(int guard, std::size_t blueprint_node_bytes, bool generic_cpu);
inline constexpr const char* open_jit_plugin_symbol = "tutti_open_jit_plugin";

}  // namespace tutti::compiler
