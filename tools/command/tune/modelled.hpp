// Tuning from the cost model, for a machine that is only described.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/cost/loggp.hpp"
#include "tools/command/tune/candidates.hpp"

namespace tutti::tune {

struct Simulation {
  compiler::Case machine;  ///< Its size, each rank's host, and its levels.
  compiler::Model model;
  std::vector<std::uint64_t> sizes;  ///< Of a row, in bytes; ascending.
  bool verbose = false;
};

/// Rules for that machine that cover every size. Prints each size's outcome, and why a candidate is left out.
api::Rules choose_by_model(const Simulation& simulation, dsl::Kind kind, const std::vector<Entry>& entries,
                           const Values& values);

}  // namespace tutti::tune
