// Programs for calls that don't go through the API.
#pragma once

#include "compiler/pipeline.hpp"

namespace tutti::compiler {

/// A program for `count` elements in each row. A kind that does not reduce ignores `op`, and counts in bytes.
std::unique_ptr<Program> make_program(std::shared_ptr<const Plan> plan, const dsl::Definition& definition,
                                      const Case& group, std::uint64_t count, Type type, Op op);

}  // namespace tutti::compiler
