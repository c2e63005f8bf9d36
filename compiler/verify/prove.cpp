#include "compiler/verify/prove.hpp"

#include <fmt/core.h>

#include <utility>

#include "compiler/verify/replay.hpp"
#include "compiler/verify/results.hpp"

namespace tutti::compiler {
namespace {

/// What proving one rank takes.
struct RankCost {
  Cost lasting;
  std::int64_t passing_bytes = 0;  ///< Only while it is optimized and replayed.
};

RankCost cost_of(const Expansion& expansion, std::int64_t evaluation_steps) {
  const Cost evaluation{50 + evaluation_steps / 2, sizeof(Expansion)};
  const auto* schedule = std::get_if<Schedule>(&expansion);
  if (schedule == nullptr) return {evaluation};

  std::int64_t runs = 0;
  std::int64_t named = 0;
  for_each_run(*schedule, [&](Run run) {
    ++runs;
    named += run.count;
  });
  const auto held = [&](Buffer buffer, bool is_callers) {
    return is_callers ? buffer_blocks(*schedule, buffer)
                      : std::min(buffer_blocks(*schedule, buffer), 2 * named);
  };
  const std::int64_t blocks =
      held(Buffer::input, dsl::has_input(schedule->kind, schedule->rank, schedule->root)) +
      held(Buffer::output, dsl::has_result(schedule->kind, schedule->rank, schedule->root)) +
      std::min(schedule->scratch_blocks, 2 * named);
  const auto transfers = std::ssize(schedule->transfers);
  const auto bytes = [](std::int64_t count, std::size_t each) {
    return count * static_cast<std::int64_t>(each);
  };
  const std::int64_t schedule_bytes = bytes(transfers, sizeof(Transfer)) +
                                      bytes(std::max<std::int64_t>(runs - transfers, 0), 2 * sizeof(Run)) +
                                      bytes(std::ssize(schedule->scratches), 2 * sizeof(Scratch));
  const std::int64_t state_bytes = bytes(2, sizeof(SimulatedRank)) + bytes(transfers, 2 * sizeof(Message)) +
                                   bytes(blocks + named, sizeof(Term));
  return {{evaluation.work + 300 + 50 * transfers + 20 * runs + 3 * (blocks + named),
           evaluation.bytes + schedule_bytes + state_bytes},
          3 * schedule_bytes + 32 * (blocks + named)};
}

/// Refuses at once a group that would not fit even if all ranks were as cheap as the cheapest of a few.
void sample_ranks(Expander& expander, int size, Meter& meter) {
  constexpr int samples = 8;
  if (size <= samples * samples) return;
  Cost whole;
  for (std::uint64_t i = 0; i < samples; ++i) {
    const auto rank = static_cast<int>(scramble(i) % static_cast<std::uint64_t>(size));
    const Expansion expansion = expand_rank(expander, rank);
    const Cost cost = cost_of(expansion, expander.steps_taken()).lasting;
    whole = cost.times(size);
    if (meter.has_room(whole)) return;
    meter.spend({.work = cost.work});
  }
  meter.foresee(whole);
}

const dsl::Location* refused_at(const Expansion& expansion) {
  const auto* refusal = std::get_if<Refusal>(&expansion);
  return refusal == nullptr ? nullptr : refusal->where;
}

void check_same_refusal(const std::vector<Expansion>& ranks) {
  for (int rank = 1; rank < std::ssize(ranks); ++rank) {
    const dsl::Location* first = refused_at(ranks[0]);
    const dsl::Location* other = refused_at(ranks[rank]);
    if (first == other) continue;
    const bool first_refuses =
        other == nullptr ||
        (first != nullptr && std::pair(first->line, first->column) < std::pair(other->line, other->column));
    const auto [refuses, accepts] = first_refuses ? std::pair(0, rank) : std::pair(rank, 0);
    throw Fault(
        dsl::Code::mismatch, *refused_at(ranks[refuses]),
        fmt::format("this `require` is false on rank {} but not on rank {}; it must come out the same on "
                    "every rank",
                    refuses, accepts),
        {refuses, accepts});
  }
}

void check_same_pieces(const std::vector<Schedule>& ranks) {
  for (const Schedule& other : ranks) {
    if (other.pieces == ranks[0].pieces) continue;
    throw Fault(dsl::Code::mismatch, *(other.pieces_where != nullptr ? other : ranks[0]).pieces_where,
                fmt::format("rank {} has {} but rank 0 has {}; `pieces` must come out the same on every rank",
                            other.rank, counted(other.pieces, "piece"), ranks[0].pieces),
                {other.rank, 0});
  }
}

}  // namespace

Expansion expand_rank(Expander& expander, int rank) {
  try {
    return expander.expand(rank);
  } catch (const dsl::Error& error) {
    Failure failure{.diagnostic = error.diagnostic(), .ranks = {rank}};
    failure.diagnostic.remark.message.insert(0, fmt::format("on rank {}: ", rank));
    throw Fault(std::move(failure));
  }
}

std::vector<Expansion> expand_group(const dsl::Definition& definition, const Case& group, Meter& meter) {
  meter.begin_case();
  Expander expander(definition, group);
  sample_ranks(expander, group.size, meter);
  std::vector<Expansion> ranks;
  ranks.reserve(group.size);
  std::int64_t passing_bytes = 0;
  for (int rank = 0; rank < group.size; ++rank) {
    Expansion& expansion = ranks.emplace_back(expand_rank(expander, rank));
    const RankCost cost = cost_of(expansion, expander.steps_taken());
    meter.spend(cost.lasting);
    meter.spend({.bytes = std::max<std::int64_t>(cost.passing_bytes - passing_bytes, 0)});
    passing_bytes = std::max(passing_bytes, cost.passing_bytes);
    if (auto* schedule = std::get_if<Schedule>(&expansion)) schedule->transfers.shrink_to_fit();
  }
  return ranks;
}

std::variant<Properties, Refusal> prove(const dsl::Definition& definition, std::vector<Expansion> ranks,
                                        Meter& meter, Optimizer optimizer) {
  check_same_refusal(ranks);
  if (const auto* refusal = std::get_if<Refusal>(&ranks.front())) return *refusal;
  std::vector<Schedule> schedules;
  schedules.reserve(ranks.size());
  for (Expansion& rank : std::exchange(ranks, {})) schedules.push_back(std::get<Schedule>(std::move(rank)));
  check_same_pieces(schedules);

  Simulation simulation(schedules, meter);
  const Properties properties = check_results(simulation, *definition.where);
  Schedule optimized;
  for (const SimulatedRank& rank : simulation.ranks()) {
    for (const Target& target : targets_of(*rank.schedule, properties.uneven)) {
      optimized = *rank.schedule;
      optimizer(optimized, target, {});
      check_optimized(rank, optimized, target, simulation.terms(), *definition.where);
    }
  }
  return properties;
}

}  // namespace tutti::compiler
