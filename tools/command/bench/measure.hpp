// How `tutti bench` gets its figures for one size.
#pragma once

#include <optional>
#include <vector>

#include "tools/command/bench/bare_exchange.hpp"
#include "tools/command/bench/results.hpp"

namespace tutti::bench {

struct Method {
  std::optional<std::size_t> calls;  ///< Timed ones, of each contestant. By default fewer for longer rows.
  bool overlap = false;              ///< Needs the progress thread, and contestants that are Tutti's.
  std::optional<BareExchange> bare_exchange;
};

/// Collective. A result for each contestant.
std::vector<Result> measure(Team& team, const Contestants& contestants, const TrialSpec& spec,
                            std::uint64_t bytes, Method& method);

}  // namespace tutti::bench
