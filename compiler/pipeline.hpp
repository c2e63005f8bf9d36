// The way from a definition to something that a group can run: expand, optimize, lower, bind.
#pragma once

#include <memory>

#include "compiler/expand/expand.hpp"
#include "compiler/optimize/optimize.hpp"
#include "runtime/plan/program.hpp"

namespace tutti::compiler {

/// Throws `tutti::Error` quoting a false `require`, and whatever `Expander` throws.
Schedule expand_one(const dsl::Definition& definition, const Case& group, int rank);

/// The schedule must be sound for this case.
std::shared_ptr<const runtime::Plan> make_plan(const dsl::Definition& definition, const Case& group, int rank,
                                               const Target& target);

/// `data` says what the buffers hold, such as "6 x f32, sum" or "24 bytes". It must read the same on all
/// ranks.
runtime::Signature make_signature(const dsl::Definition& definition, const Case& group,
                                  std::string_view data);

/// A program for `count` elements in each row. A kind that does not reduce ignores `op`, and counts in bytes.
std::unique_ptr<runtime::Program> make_program(std::shared_ptr<const runtime::Plan> plan,
                                               const dsl::Definition& definition, const Case& group,
                                               std::uint64_t count, Type type, Op op);

/// Throws if the operator makes no sense for the type.
runtime::Reduction built_in_reduction(Type type, Op op);

}  // namespace tutti::compiler
