// Timing candidates against each other, and turning the winners into rules.
#pragma once

#include "tools/command/tune/candidates.hpp"

namespace tutti::tune {

struct Contest {
  std::vector<std::uint64_t> sizes;  ///< Of a row, in bytes; ascending.
  int rounds = 0;
  bool verbose = false;
};

/// Collective: rules for this group that cover every size. The leading rank prints each size's outcome.
api::Rules hold(const Contest& contest, dsl::Kind kind, const api::Rules& candidates, bench::Team& team);

/// The new rules, then those of the old that are for another kind or another group.
api::Rules merge(const api::Rules& fresh, const api::Rules& old);

}  // namespace tutti::tune
