#include "tools/command/bench/measure.hpp"

#include <algorithm>

namespace tutti::bench {
namespace {

/// Fewer batches would have no quartiles worth the name.
constexpr std::size_t fewest_batches = 5;
constexpr std::size_t most_overlap_pairs = 50;

/// About 256 MiB through all ranks' buffers, and fewer short calls in a larger group, where each takes
/// longer.
std::size_t default_calls(const Problem& problem) {
  const std::size_t bytes = input_bytes(problem) + output_bytes(problem);
  return std::clamp<std::size_t>((std::size_t{256} << 20) / problem.size / (bytes + 1), fewest_batches,
                                 4000 / std::min(problem.size, 40));
}

/// The calls in each batch, which differ by one at most.
std::vector<std::size_t> cut_into_batches(std::size_t calls, std::size_t longest) {
  const std::size_t count = std::max((calls + longest - 1) / longest, std::min(calls, fewest_batches));
  std::vector<std::size_t> batches(count, calls / count);
  std::fill_n(batches.begin(), calls % count, calls / count + 1);
  return batches;
}

/// The share of a blocking call's time that a rank is spared if it sleeps that long between start and wait.
void measure_overlap(Team& team, Trial& trial, Contestant& contestant, Result& result) {
  std::vector<double> shares;
  std::uint64_t wrong = 0;
  while (shares.size() < std::min(result.calls, most_overlap_pairs)) {
    const Batch blocking = trial.time_batch(contestant, 1);
    const Batch started = trial.time_around_sleep(blocking.seconds);
    shares.push_back(std::max(0.0, 1 - started.seconds / blocking.seconds));
    wrong += blocking.wrong + started.wrong;
  }
  result.overlap = spread_of(shares).median;
  result.wrong += team.total(wrong);
}

}  // namespace

std::vector<Result> measure(Team& team, const Contestants& contestants, const TrialSpec& spec,
                            std::uint64_t bytes, Method& method) {
  Trial trial(team, spec, bytes);
  const std::size_t calls = method.calls.value_or(default_calls(trial.problem()));
  const std::vector<std::size_t> batches = cut_into_batches(calls, trial.longest_batch());
  std::vector<double> bare_seconds;
  const std::vector<Standing> standings = race(team, trial, contestants, batches, [&](std::size_t exchanges) {
    if (method.bare_exchange) bare_seconds.push_back(method.bare_exchange->time_batch(team, exchanges));
  });
  std::vector<Result> results;
  for (std::size_t place = 0; place < standings.size(); ++place) {
    const Standing& standing = standings[place];
    Result result{.contestant = place,
                  .problem = trial.problem(),
                  .ran = standing.ran,
                  .calls = calls,
                  .batches = batches.size(),
                  .seconds = spread_of(standing.seconds),
                  .speedup = spread_of_ratios(standings.front().seconds, standing.seconds),
                  .wrong = standing.wrong,
                  .traffic = standing.traffic,
                  .traffic_calls = batches.front()};
    if (method.bare_exchange) result.over_bare = spread_of_ratios(standing.seconds, bare_seconds).median;
    if (method.overlap) measure_overlap(team, trial, *contestants[place], result);
    results.push_back(std::move(result));
  }
  return results;
}

}  // namespace tutti::bench
