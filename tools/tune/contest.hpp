// Timing candidates against each other, and turning the winners into rules.
#pragma once

#include "tools/bench/trial.hpp"
#include "tools/tune/candidates.hpp"

namespace tutti::tune {

struct Contest {
  std::vector<std::uint64_t> sizes;  ///< Of a row, in bytes; ascending.
  int rounds = 0;
  runtime::Engine engine = runtime::Engine::jit;
  bool verbose = false;
};

/// Collective: rules for this group that cover every size. The leading rank prints each size's outcome.
schedules::Rules hold(const Contest& contest, dsl::Kind kind, const schedules::Rules& candidates,
                      bench::Team& team);

/// The new rules, then those of the old that are for another kind or another group.
schedules::Rules merge(const schedules::Rules& fresh, const schedules::Rules& old);

}  // namespace tutti::tune
