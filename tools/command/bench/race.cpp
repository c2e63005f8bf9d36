#include "tools/command/bench/race.hpp"

namespace tutti::bench {

std::vector<Standing> race(Team& team, Trial& trial, const Contestants& contestants,
                           const std::vector<std::size_t>& batches,
                           const std::function<void(std::size_t calls)>& after_round) {
  std::vector<Standing> standings;
  for (const auto& contestant : contestants) {
    Standing& standing = standings.emplace_back(Standing{.ran = trial.introduce(*contestant)});
    standing.wrong = trial.time_batch(*contestant, batches.front()).wrong;
  }
  for (std::size_t round = 0; round < batches.size(); ++round) {
    for (std::size_t turn = 0; turn < contestants.size(); ++turn) {
      // Each round starts with another contestant, so that none gains by its place.
      const std::size_t place = (round + turn) % contestants.size();
      const Batch batch = trial.time_batch(*contestants[place], batches[round]);
      standings[place].seconds.push_back(batch.seconds);
      standings[place].wrong += batch.wrong;
      if (round == 0) standings[place].traffic = batch.traffic;
    }
    if (after_round) after_round(batches[round]);
  }
  for (Standing& standing : standings) standing.wrong = team.total(standing.wrong);
  return standings;
}

Spread spread_of_ratios(const std::vector<double>& dividends, const std::vector<double>& divisors) {
  std::vector<double> ratios(dividends.size());
  std::ranges::transform(dividends, divisors, ratios.begin(), std::divides{});
  return spread_of(std::move(ratios));
}

}  // namespace tutti::bench
