// The copies of the kernels, one for each instruction set that kernels.cpp is built for.
#pragma once

#include <string_view>
#include <tutti/types.hpp>
#include <vector>

#include "compiler/plan/program.hpp"

namespace tutti::runtime {

struct InstructionSet {
  std::string_view name;
  Kernel (*find_kernel)(Type type, Op op);  ///< For a pair that makes sense.
  compiler::Divider (*find_divider)(Type type);
};

/// Those that this CPU can run, the fastest last.
std::vector<InstructionSet> usable_instruction_sets();

Kernel find_baseline_kernel(Type type, Op op);
Kernel find_avx2_kernel(Type type, Op op);
compiler::Divider find_baseline_divider(Type type);
compiler::Divider find_avx2_divider(Type type);

}  // namespace tutti::runtime
