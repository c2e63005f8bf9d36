// Makes the lists that a proof needs, and keeps it within its budget. `replay.cpp` runs them.
#include "compiler/backends/tasks/proof.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compiler/backends/tasks/replay.hpp"
#include "compiler/verify/prove.hpp"

namespace tutti::compiler {
namespace {

/// A replay keeps a value of every counter for each counter, and merges those for each task. This many of
/// counters times tasks take about a second, and well under the verifier's memory.
constexpr double largest_replay = 1e9;
constexpr double most_counters = 8192;
constexpr double most_work_in_sweep = 4 * largest_replay;
constexpr int largest_size_with_all_roots = 8;

ListedRank list_rank(const SimulatedRank& source, const Target& target, const TaskTrial& trial,
                     std::uint64_t count) {
  Schedule schedule = *source.schedule;
  optimize(schedule, target);
  Plan plan = lower(schedule, target, {});
  // Any number above one asks for the tasks that mend NaNs.
  plan.operands = dsl::traits(schedule.kind).reduces && !source.memory.result().empty() ? 2 : 0;
  ListedRank rank{&source, target.overlap, std::make_shared<const Plan>(std::move(plan))};
  rank.list = lower_to_tasks(rank.plan, {.count = count}, {trial.atomic_elements, trial.width, count});
  if (trial.alter) trial.alter(schedule.rank, rank.list);
  return rank;
}

/// In each round every rank takes its next target, and neighbors take different ones. Returns the work.
double prove_rounds(Simulation& simulation, const dsl::Location& definition, const TaskTrial& trial,
                    Meter& meter) {
  const std::uint64_t count = trial.count.value_or(simulation.ranks().front().schedule->pieces + 1);
  double work = 0;
  for (std::size_t round = 0, rounds = 1; round < rounds; ++round) {
    std::vector<ListedRank> ranks;
    double tasks = 0;
    double counters = 0;
    for (const SimulatedRank& source : simulation.ranks()) {
      const std::vector<Target> targets = targets_of(*source.schedule, simulation.allows_uneven());
      rounds = std::max(rounds, targets.size());
      ranks.push_back(list_rank(source, targets[(round + ranks.size()) % targets.size()], trial, count));
      tasks += static_cast<double>(ranks.back().list.tasks.size());
      counters += static_cast<double>(ranks.back().list.totals.size());
      if (counters > most_counters || counters * tasks > largest_replay) throw OverLimit("too many tasks");
    }
    meter.begin_case();
    replay_tasks(ranks, count, simulation.terms(), definition, meter);
    work += counters * (counters + tasks);
  }
  return work;
}

}  // namespace

TaskVerdict prove_tasks(const dsl::Definition& definition, const Case& group, const TaskTrial& trial) try {
  Meter meter(10 * default_budget);
  if (group.size > most_counters) return {.too_large = true};
  std::vector<Schedule> schedules;
  for (Expansion& rank : expand_group(definition, group, meter)) {
    if (std::holds_alternative<Refusal>(rank)) return {};
    schedules.push_back(std::get<Schedule>(std::move(rank)));
  }
  Simulation simulation(schedules, meter);
  return {.work = prove_rounds(simulation, *definition.where, trial, meter)};
} catch (const OverLimit&) {
  return {.too_large = true};
} catch (const Fault& fault) {
  Failure failure = std::move(fault.failure());
  failure.group = group;
  failure.compiler_bug = true;
  std::string& message = failure.diagnostic.remark.message;
  message = fmt::format("at {}, {}; the schedule is sound, so this is a compiler bug in its task lists",
                        counted(group.size, "rank"), message);
  return {std::move(failure)};
}

TaskSweep prove_tasks(const dsl::Definition& definition, std::span<const Case> cases) {
  std::map<int, int> last_roots;
  for (const Case& group : cases) last_roots[group.size] = group.root;
  double work = 0;
  for (const Case& group : cases) {
    if (group.size > largest_size_with_all_roots && group.root != last_roots[group.size]) continue;
    if (work > most_work_in_sweep) return {.too_large_from = group.size};
    TaskVerdict verdict = prove_tasks(definition, group);
    if (verdict.failure) return {std::move(verdict.failure)};
    if (verdict.too_large) return {.too_large_from = group.size};
    work += verdict.work;
  }
  return {};
}

}  // namespace tutti::compiler
