// The JIT, as its users see it. LLVM is loaded on first use, and stays.
#pragma once

#include "runtime/base/plans.hpp"
#include "runtime/base/settings.hpp"

namespace tutti::runtime {

enum class CodeSource : std::uint8_t { compiled, disk_cache, memory };

struct JitCode {
  engine::Advance advance = nullptr;  ///< Valid until the process ends.
  CodeSource source = CodeSource::compiled;
};

/// Code is never unloaded, so a process compiles only so many different programs.
inline constexpr std::size_t max_compiled_programs = 4096;

/// All of these are thread-safe, and take programs that are attached to their links.

/// Loads the plug-in. Throws `Error` with `Cause::unavailable`, saying why, if there is no JIT, and a
/// `Shortage` if there may be one later. Returns what it compiles for.
std::string require_jit(const Settings& settings);

/// Throws as `require_jit` does.
JitCode jit_compile(const compiler::Program& program, const Settings& settings);

/// The code that this process already has for such a program, or null. Never waits for a compilation.
engine::Advance find_compiled(const compiler::Program& program);

/// The optimized LLVM IR.
std::string jit_listing(const compiler::Program& program, const Settings& settings);

}  // namespace tutti::runtime
