// The way from a definition to something that a group can run: expand, optimize, lower, bind.
#pragma once

#include <memory>

#include "compiler/expand/expand.hpp"
#include "compiler/optimize/optimize.hpp"
#include "compiler/plan/program.hpp"

namespace tutti::compiler {

/// Throws `tutti::Error` quoting a false `require`, and whatever `Expander` throws.
Schedule expand_one(const dsl::Definition& definition, const Case& group, int rank);

/// The schedule must be sound for this case.
std::shared_ptr<const Plan> make_plan(const dsl::Definition& definition, const Case& group, int rank,
                                      const Target& target);

/// `data` says what the buffers hold, such as "count {}, f32, sum". It must read the same on all ranks. "{}"
/// stands for the signature's amount, and "{rows}" for its rows; the caller sets those.
Signature make_signature(const dsl::Definition& definition, const Case& group, std::string_view data);

}  // namespace tutti::compiler
