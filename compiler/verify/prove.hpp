// The proof of one case. Both stages throw `Fault` and `OverLimit`.
#pragma once

#include <variant>
#include <vector>

#include "compiler/verify/meter.hpp"
#include "compiler/verify/replay.hpp"
#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

using Expansion = std::variant<Schedule, Refusal>;

/// Evaluates one rank, and turns a `dsl::Error` into a `Fault`.
Expansion expand_rank(Expander& expander, int rank);

/// Evaluates every rank, and charges the meter for the whole proof.
std::vector<Expansion> expand_group(const dsl::Definition& definition, const Case& group, Meter& meter);

/// The ranks of a large group are compiled on up to `threads` threads, which changes no outcome.
std::variant<Properties, Refusal> prove(const dsl::Definition& definition, std::vector<Expansion> ranks,
                                        Meter& meter, const Stages& stages = {}, unsigned threads = 1);

}  // namespace tutti::compiler
