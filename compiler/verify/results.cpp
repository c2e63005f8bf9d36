#include "compiler/verify/results.hpp"

#include <fmt/core.h>

namespace tutti::compiler {
namespace {

using dsl::Kind;

/// One block of each of some consecutive ranks. If there are several, the first is rank 0.
struct Expected {
  int first_rank;
  int ranks;
  std::int64_t block;
};

Expected expected_in(const Schedule& schedule, std::int64_t block) {
  const std::int64_t piece = block % schedule.pieces;
  const auto row = static_cast<int>(block / schedule.pieces);
  const std::int64_t for_this_rank = schedule.rank * schedule.pieces + piece;
  switch (schedule.kind) {
    case Kind::bcast: return {schedule.root, 1, piece};
    case Kind::scan: return {0, schedule.rank + 1, piece};
    case Kind::exscan: return {0, schedule.rank, piece};
    case Kind::gather:
    case Kind::allgather: return {row, 1, piece};
    case Kind::scatter: return {schedule.root, 1, for_this_rank};
    case Kind::reduce_scatter: return {0, schedule.size, for_this_rank};
    case Kind::alltoall: return {row, 1, for_this_rank};
    case Kind::reduce:
    case Kind::allreduce:
    case Kind::barrier:
    case Kind::fanin:
    case Kind::fanout: break;
  }
  return {0, schedule.size, piece};
}

bool is_right(const Terms& terms, Term term, const Expected& expected) {
  if (expected.ranks == 1) return term == terms.leaf(expected.first_rank, expected.block);
  return terms.has_each_once(term, expected.ranks, expected.block);
}

WrongResult compare(const std::vector<Contribution>& found, const Expected& expected) {
  WrongResult wrong;
  std::vector<bool> present(expected.ranks);
  for (const Contribution& contribution : found) {
    const int place = contribution.rank - expected.first_rank;
    if (contribution.block != expected.block || place < 0 || place >= expected.ranks) {
      wrong.foreign.push_back(contribution);
      continue;
    }
    present[place] = true;
    if (contribution.times > 1) wrong.doubled.push_back(contribution);
  }
  for (int place = 0; place < expected.ranks; ++place) {
    if (!present[place]) wrong.missing.push_back({expected.first_rank + place, expected.block, 0});
  }
  return wrong;
}

template <typename Describe>
std::string list_of(const std::vector<Contribution>& contributions, Describe describe) {
  std::vector<std::string> items(contributions.size());
  std::transform(contributions.begin(), contributions.end(), items.begin(), describe);
  return listed(items);
}

std::string ranks_text(const std::vector<Contribution>& contributions) {
  const auto number = [](const Contribution& contribution) { return std::to_string(contribution.rank); };
  return (contributions.size() == 1 ? "rank " : "ranks ") + list_of(contributions, number);
}

std::string doubled_text(const Contribution& contribution) {
  if (contribution.times == 2) return fmt::format("rank {} twice", contribution.rank);
  const char* bound = contribution.times == Contribution::max_times ? "at least " : "";
  return fmt::format("rank {} {}{} times", contribution.rank, bound, contribution.times);
}

std::string wrong_text(const WrongResult& wrong, const Schedule& schedule) {
  const Kind kind = schedule.kind;
  const auto block_text = [&](const Contribution& contribution) {
    return fmt::format("rank {}'s {}", contribution.rank,
                       block_name(schedule, data_buffer(kind), contribution.block));
  };
  if (!dsl::traits(kind).reduces) {
    return fmt::format("holds {} but should hold {}", block_text(wrong.foreign.front()),
                       block_text(wrong.missing.front()));
  }
  std::vector<std::string> clauses;
  if (!wrong.doubled.empty()) clauses.push_back("counts " + list_of(wrong.doubled, doubled_text));
  if (!wrong.missing.empty()) clauses.push_back("lacks " + ranks_text(wrong.missing));
  if (!wrong.foreign.empty()) clauses.push_back("wrongly includes " + list_of(wrong.foreign, block_text));
  return listed(clauses);
}

template <typename Chosen>
const dsl::Location& last_place(const Schedule& schedule, const dsl::Location& otherwise, Chosen chosen) {
  const auto last = std::find_if(schedule.transfers.rbegin(), schedule.transfers.rend(), chosen);
  return last == schedule.transfers.rend() ? otherwise : *last->where;
}

Fault wrong_result(WrongResult wrong, const dsl::Location& where, std::string message) {
  std::vector<int> others;
  for (const auto* list : {&wrong.doubled, &wrong.missing, &wrong.foreign}) {
    for (const Contribution& contribution : *list) {
      if (contribution.rank != wrong.rank) others.push_back(contribution.rank);
    }
  }
  std::sort(others.begin(), others.end());
  others.insert(others.begin(), wrong.rank);
  Fault fault(dsl::Code::wrong_result, where, std::move(message), std::move(others));
  fault.failure().wrong = std::move(wrong);
  return fault;
}

Fault wrong_block(const Schedule& schedule, std::int64_t block, const std::vector<Contribution>& found,
                  const dsl::Location& definition) {
  WrongResult wrong = compare(found, expected_in(schedule, block));
  wrong.rank = schedule.rank;
  wrong.block = block;
  const dsl::Location& last_write = last_place(schedule, definition, [&](const Transfer& transfer) {
    return std::any_of(transfer.to.begin(), transfer.to.end(), [&](Run run) {
      return run.buffer == Buffer::output && run.first <= block && block < run.end();
    });
  });
  std::string message =
      fmt::format("rank {}'s output[{}] {}", schedule.rank, block,
                  found.empty() ? "is never written, and so lacks " + ranks_text(wrong.missing)
                                : wrong_text(wrong, schedule));
  return wrong_result(std::move(wrong), last_write, std::move(message));
}

void check_news(const SimulatedRank& rank, const RankSets& news, const dsl::Location& definition) {
  const Schedule& schedule = *rank.schedule;
  if (schedule.kind == Kind::fanin && schedule.rank != schedule.root) return;
  const std::vector<int> unheard = schedule.kind == Kind::fanout
                                       ? news.missing(rank.heard, schedule.root, schedule.root + 1)
                                       : news.missing(rank.heard, 0, schedule.size);
  if (unheard.empty()) return;
  WrongResult wrong{schedule.rank};
  for (const int other : unheard) wrong.missing.push_back({other, 0, 0});
  std::string message = fmt::format(
      "rank {} never hears from {}; a message carries only what its sender had heard before that step",
      schedule.rank, ranks_text(wrong.missing));
  const auto is_wait = [](const Transfer& transfer) { return transfer.action == Action::recv; };
  throw wrong_result(std::move(wrong), last_place(schedule, definition, is_wait), std::move(message));
}

}  // namespace

Properties applicable_properties(Kind kind) {
  const dsl::KindTraits& traits = dsl::traits(kind);
  return {.ordered = traits.reduces,
          .uniform = kind == Kind::allreduce,
          .uneven = traits.input == dsl::Rows::per_rank || traits.output == dsl::Rows::per_rank};
}

Properties check_results(Simulation& simulation, const dsl::Location& schedule) {
  const SimulatedRank& first = simulation.ranks().front();
  const std::span<const Term> first_result = first.memory.result();
  Terms& terms = simulation.terms();
  Properties properties = applicable_properties(first.schedule->kind);
  properties.uneven = simulation.allows_uneven();
  for (const SimulatedRank& rank : simulation.ranks()) {
    if (dsl::traits(rank.schedule->kind).output == dsl::Rows::none)
      check_news(rank, simulation.rank_sets(), schedule);
    std::int64_t block = 0;
    for (const Term term : rank.memory.result()) {
      if (!is_right(terms, term, expected_in(*rank.schedule, block))) {
        throw wrong_block(*rank.schedule, block, terms.contributions(term), schedule);
      }
      properties.ordered = properties.ordered && terms.is_ordered(term);
      properties.uniform = properties.uniform && terms.are_alike(term, first_result[block]);
      ++block;
    }
  }
  return properties;
}

}  // namespace tutti::compiler
