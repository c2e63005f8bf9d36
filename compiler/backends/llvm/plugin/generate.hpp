// From a blueprint to LLVM IR.
#pragma once

#include "compiler/backends/llvm/blueprint.hpp"

namespace llvm {
class LLVMContext;
class Module;
}  // namespace llvm

namespace tutti::compiler {

inline constexpr const char* advance_symbol = "tutti_advance";

/// A module whose one external function is an `engine::Advance`, with the primitives that it calls marked for
/// inlining. The caller owns it.
llvm::Module* generate(const Blueprint& blueprint, llvm::LLVMContext& context);

}  // namespace tutti::compiler
