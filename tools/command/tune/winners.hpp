// Turns the winner at each length into rules.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/select/rules.hpp"

namespace tutti::tune {

/// A challenger must be this much faster than the built-in choice, so that noise changes no rule.
inline constexpr double margin = 1.03;

/// Rules for `group` that cover every length. There is a winner for each of `sizes`, which ascend. Where the
/// winner changes, the rules change halfway on a logarithmic scale.
api::Rules rules_from_winners(const api::Rules& winners, const std::vector<std::uint64_t>& sizes,
                              const api::Condition& group);

}  // namespace tutti::tune
