// The copies of the kernels, one for each instruction set that kernels.cpp is built for.
#pragma once

#include <string_view>
#include <tutti/types.hpp>
#include <vector>

namespace tutti::runtime {

struct InstructionSet {
  std::string_view name;
  Kernel (*find_kernel)(Type type, Op op);  ///< For a pair that makes sense.
};

/// Those that this CPU can run, the fastest last.
std::vector<InstructionSet> usable_instruction_sets();

Kernel find_baseline_kernel(Type type, Op op);
Kernel find_avx2_kernel(Type type, Op op);

}  // namespace tutti::runtime
