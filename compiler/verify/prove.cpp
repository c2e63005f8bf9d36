#include "compiler/verify/prove.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <future>
#include <span>
#include <utility>

#include "compiler/verify/results.hpp"

namespace tutti::compiler {
namespace {

// The work of a proof, in the meter's units of about 10 ns. They cover all stages together, and
// are set so that the sum is near the measured time of the library's rings and butterflies.
constexpr std::int64_t work_to_start_evaluating = 50;
constexpr std::int64_t evaluation_steps_per_work = 2;
constexpr std::int64_t work_per_rank = 600;  ///< Mostly making the tables of passes and plans.
constexpr std::int64_t work_per_transfer = 90;
constexpr std::int64_t work_per_run = 30;
constexpr std::int64_t work_per_block = 4;

/// A vector or a `BlockIndex` may have room for this many times what it holds.
constexpr std::int64_t slack = 2;
/// While a rank is compiled there are the optimized schedule, a pass's new version of it, and the plan, which
/// takes as much as two.
constexpr std::int64_t copies_while_compiling = 4;
/// A pass has up to three tables of blocks, and the replay of a plan has a state and a use for each.
constexpr std::int64_t bytes_per_block_while_compiling = 32;

/// What proving one rank takes.
struct RankCost {
  Cost lasting;
  std::int64_t passing_bytes = 0;  ///< Only while it is compiled and replayed.
};

RankCost cost_of(const Expansion& expansion, std::int64_t evaluation_steps) {
  const Cost evaluation{work_to_start_evaluating + evaluation_steps / evaluation_steps_per_work,
                        sizeof(Expansion)};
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
                      : std::min(buffer_blocks(*schedule, buffer), slack * named);
  };
  const std::int64_t blocks =
      held(Buffer::input, dsl::has_input(schedule->kind, schedule->rank, schedule->root)) +
      held(Buffer::output, dsl::has_result(schedule->kind, schedule->rank, schedule->root)) +
      std::min(schedule->scratch_blocks, slack * named);
  const auto transfers = std::ssize(schedule->transfers);
  const auto bytes = [](std::int64_t count, std::size_t each) {
    return count * static_cast<std::int64_t>(each);
  };
  const std::int64_t schedule_bytes =
      bytes(transfers, sizeof(Transfer)) +
      bytes(std::max<std::int64_t>(runs - transfers, 0), slack * sizeof(Run)) +
      bytes(std::ssize(schedule->scratches), slack * sizeof(Scratch));
  const std::int64_t state_bytes = bytes(slack, sizeof(SimulatedRank)) +
                                   bytes(transfers, slack * sizeof(TransferState)) +
                                   bytes(blocks + named, sizeof(Term));
  return {{evaluation.work + work_per_rank + work_per_transfer * transfers + work_per_run * runs +
               work_per_block * (blocks + named),
           evaluation.bytes + schedule_bytes + state_bytes},
          copies_while_compiling * schedule_bytes + bytes_per_block_while_compiling * (blocks + named)};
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

/// How many ranks pass before the first that doesn't.
std::size_t right_from_start(std::span<const SimulatedRank> ranks,
                             const std::function<bool(const SimulatedRank&)>& is_right, unsigned threads) {
  // With fewer, a thread gains little, and the memory that it takes is not small beside the simulation's.
  constexpr std::size_t ranks_per_thread = 128;
  const std::size_t shares =
      std::clamp<std::size_t>(ranks.size() / ranks_per_thread, 1, std::max(threads, 1U));
  const auto first_wrong = [&](std::size_t share) {
    for (std::size_t rank = ranks.size() * share / shares; rank < ranks.size() * (share + 1) / shares;
         ++rank) {
      if (!is_right(ranks[rank])) return rank;
    }
    return ranks.size();
  };
  std::vector<std::future<std::size_t>> others;
  for (std::size_t share = 1; share < shares; ++share) others.push_back(std::async(first_wrong, share));
  std::size_t first = first_wrong(0);
  for (std::future<std::size_t>& other : others) first = std::min(first, other.get());
  return first;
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
                                        Meter& meter, const Stages& stages, unsigned threads) {
  check_same_refusal(ranks);
  if (const auto* refusal = std::get_if<Refusal>(&ranks.front())) return *refusal;
  std::vector<Schedule> schedules;
  schedules.reserve(ranks.size());
  for (Expansion& rank : std::exchange(ranks, {})) schedules.push_back(std::get<Schedule>(std::move(rank)));
  check_same_pieces(schedules);

  Simulation simulation(schedules, meter);
  const Properties properties = check_results(simulation, *definition.where);
  const std::span<const SimulatedRank> all = simulation.ranks();
  const auto is_right = [&](const SimulatedRank& rank) {
    return std::ranges::all_of(targets_of(*rank.schedule, properties.uneven), [&](const Target& target) {
      return compiles_right(rank, target, simulation.terms(), *definition.where, stages);
    });
  };
  for (const SimulatedRank& rank : all.subspan(right_from_start(all, is_right, threads))) {
    for (const Target& target : targets_of(*rank.schedule, properties.uneven))
      check_compiled(rank, target, simulation.terms(), *definition.where, stages);
  }
  return properties;
}

}  // namespace tutti::compiler
