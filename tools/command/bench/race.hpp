// Several contestants on one call. A machine's speed drifts, so they take turns batch by batch, and only
// times from the same round are compared.
#pragma once

#include <memory>
#include <vector>

#include "tools/command/bench/spread.hpp"
#include "tools/command/bench/trial.hpp"

namespace tutti::bench {

using Contestants = std::vector<std::unique_ptr<Contestant>>;

/// How one contestant did.
struct Standing {
  WhatRan ran;
  std::vector<double> seconds;  ///< Per call, in each round.
  std::uint64_t wrong = 0;      ///< Elements, on all ranks.
  runtime::Traffic traffic;     ///< Of this rank, in the first round.
};

/// Collective. In round r, each contestant makes `batches[r]` calls; `after_round` then gets that number.
std::vector<Standing> race(Team& team, Trial& trial, const Contestants& contestants,
                           const std::vector<std::size_t>& batches,
                           const std::function<void(std::size_t calls)>& after_round = {});

/// Of the ratios `dividends[r] / divisors[r]`.
Spread spread_of_ratios(const std::vector<double>& dividends, const std::vector<double>& divisors);

}  // namespace tutti::bench
