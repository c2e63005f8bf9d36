// The proof of one case. Both stages throw `Fault` and `OverLimit`.
#pragma once

#include <variant>
#include <vector>

#include "compiler/optimize/optimize.hpp"
#include "compiler/verify/meter.hpp"
#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

using Expansion = std::variant<Schedule, Refusal>;
using Optimizer = void (*)(Schedule&, const Target&, const PassLog&);

/// Evaluates one rank, and turns a `dsl::Error` into a `Fault`.
Expansion expand_rank(Expander& expander, int rank);

/// Evaluates every rank, and charges the meter for the whole proof.
std::vector<Expansion> expand_group(const dsl::Definition& definition, const Case& group, Meter& meter);

std::variant<Properties, Refusal> prove(const dsl::Definition& definition, std::vector<Expansion> ranks,
                                        Meter& meter, Optimizer optimizer = optimize);

}  // namespace tutti::compiler
