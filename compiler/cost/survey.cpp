#include "compiler/cost/survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/lower/lower.hpp"
#include "compiler/optimize/blocks.hpp"
#include "compiler/verify/fault.hpp"
#include "compiler/verify/pair_table.hpp"
#include "compiler/verify/prove.hpp"

namespace tutti::compiler {
namespace {

constexpr int max_size = 1 << 20;
constexpr std::int64_t max_work = 30 * default_budget;
/// An entry in a vector that doubles, and its share of what playing and predicting need.
constexpr std::int64_t bytes_per_transfer = 2 * sizeof(Outline::Entry) + 16;
constexpr std::int64_t bytes_per_rank = Meter::max_bytes / Meter::max_ranks;
constexpr std::int64_t bytes_per_extent = 3 * sizeof(Extent) + 64;
constexpr std::int64_t bytes_per_run = 2 * sizeof(Extent::value_type);

/// Ranks fail to fit together at a size that was too large for the first, brief proof.
struct Misfit {};

std::int64_t bytes_to_keep(const Schedule& schedule) {
  return bytes_per_rank + bytes_per_transfer * std::ssize(schedule.transfers);
}

std::uint64_t peer_count(const Schedule& schedule) {
  std::vector<int> peers;
  for (const Transfer& transfer : schedule.transfers) {
    if (transfer.peer >= 0 && transfer.peer != schedule.rank) peers.push_back(transfer.peer);
  }
  std::sort(peers.begin(), peers.end());
  return std::unique(peers.begin(), peers.end()) - peers.begin();
}

std::int64_t blocks_received(const Schedule& schedule) {
  std::int64_t blocks = 0;
  for (const Transfer& transfer : schedule.transfers)
    blocks += transfer.peer >= 0 ? block_count(transfer.to) : 0;
  return blocks;
}

/// Spread over the group, but the same each time.
int sample_rank(std::uint64_t index, int size) { return static_cast<int>(scramble(index) % size); }

class Surveyor {
 public:
  Surveyor(const dsl::Definition& definition, const Case& group)
      : expander_(definition, group), size_(group.size), root_(group.root) {}

  std::variant<Survey, Refusal> run() {
    const Expansion first = expand_rank(expander_, 0);
    if (const auto* refusal = std::get_if<Refusal>(&first)) return *refusal;
    foresee();
    if (size_ <= largest_optimized_group) {
      for (int rank = 0; rank < size_; ++rank) add(optimized(expand(rank)));
    } else {
      add_as_written();
    }
    if (!survey_.outline.play()) throw Misfit{};
    return std::move(survey_);
  }

 private:
  /// Refuses at once a group that would not fit even if all ranks were as cheap as the cheapest of a few.
  void foresee() {
    constexpr std::uint64_t samples = 8;
    Cost whole;
    for (std::uint64_t i = 0; i < samples; ++i) {
      const std::int64_t work_before = meter_.work();
      const Schedule schedule = expand(sample_rank(i, size_));
      whole = Cost{meter_.work() - work_before, bytes_to_keep(schedule)}.times(size_);
      if (meter_.has_room(whole)) return;
    }
    meter_.foresee(whole);
  }

  Schedule expand(int rank) {
    Expansion expansion = expand_rank(expander_, rank);
    auto* schedule = std::get_if<Schedule>(&expansion);
    if (schedule == nullptr) throw Misfit{};
    std::int64_t runs = 0;
    for_each_run(*schedule, [&](Run) { ++runs; });
    meter_.spend({.work = 100 + expander_.steps_taken() + 30 * std::ssize(schedule->transfers) + 10 * runs});
    return std::move(*schedule);
  }

  /// Notes the scratch of its plan too.
  Schedule optimized(Schedule schedule) {
    Cost cost;
    for_each_run(schedule, [&](Run run) { cost.work += 100 + run.count / 4; });
    meter_.spend(cost);
    meter_.foresee({.bytes = 32 * static_cast<std::int64_t>(BlockIndex(schedule).size())});
    optimize(schedule, {});
    survey_.scratch_blocks = std::max(survey_.scratch_blocks, lower(schedule, {}, {}).scratch_blocks);
    return schedule;
  }

  /// The `copy` statements that the optimizer gets rid of, mostly or wholly, in a sample of the ranks.
  std::set<const dsl::Location*> find_idle_copies() {
    constexpr int samples_of_each_sort = 8;
    std::map<const dsl::Location*, std::int64_t> balances;
    const auto weigh = [&](const Schedule& schedule, std::int64_t weight) {
      for (const Transfer& transfer : schedule.transfers) {
        if (transfer.action == Action::copy) balances[transfer.where] += weight * block_count(transfer.to);
      }
    };
    for (int i = 0; i < samples_of_each_sort; ++i) {
      for (const int rank : {i, size_ - 1 - i, (root_ + i) % size_, sample_rank(i, size_)}) {
        const Schedule written = expand(rank);
        weigh(written, 1);
        weigh(optimized(written), -2);
      }
    }
    std::set<const dsl::Location*> idle;
    for (const auto& [where, balance] : balances) {
      if (balance > 0) idle.insert(where);
    }
    return idle;
  }

  /// The optimizer leaves messages and reductions alone, so only copies and scratch depend on the sample.
  void add_as_written() {
    const std::set<const dsl::Location*> idle_copies = find_idle_copies();
    // The inner node of a tree that gathers the most is easily missed by a sample.
    std::pair<std::int64_t, int> greediest{0, 0};
    for (int rank = 0; rank < size_; ++rank) {
      Schedule schedule = expand(rank);
      std::erase_if(schedule.transfers, [&](const Transfer& transfer) {
        return transfer.action == Action::copy && idle_copies.contains(transfer.where);
      });
      if (rank != root_) greediest = std::max(greediest, {blocks_received(schedule), rank});
      add(schedule);
    }
    optimized(expand(greediest.second));
    survey_.caveats.push_back(
        fmt::format("at {} ranks, scratch and copies come from a sample of them", size_));
  }

  void add(const Schedule& schedule) {
    Outline& outline = survey_.outline;
    if (outline.size() > 0 && schedule.pieces != outline.pieces()) throw Misfit{};
    meter_.spend({.bytes = bytes_to_keep(schedule)});
    survey_.peers = std::max(survey_.peers, peer_count(schedule));
    const std::size_t known = outline.extents().size();
    outline.add(schedule);
    for (const Extent& extent : std::span(outline.extents()).subspan(known))
      meter_.spend({.bytes = bytes_per_extent + bytes_per_run * std::ssize(extent)});
  }

  Expander expander_;
  int size_;
  int root_;
  Meter meter_{max_work};
  Survey survey_;
};

void throw_if_faulty(const Verdict& verdict) {
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
}

}  // namespace

std::variant<Survey, Refusal> survey(const dsl::Definition& definition, const Case& group, Proving proving) {
  try {
    if (group.size > max_size) throw OverLimit("too many ranks");
    const Verdict verdict = proving == Proving::needed ? verify_group(definition, group) : Verdict{};
    throw_if_faulty(verdict);
    std::variant<Survey, Refusal> result = Surveyor(definition, group).run();
    if (auto* made = std::get_if<Survey>(&result); made != nullptr && !verdict.complete)
      made->caveats.push_back(verdict.note);
    return result;
  } catch (const OverLimit&) {
    throw dsl::Error(dsl::Code::limit, *definition.where,
                     fmt::format("at {}, following every transfer would take more than 2 GiB or about half a "
                                 "minute; cost a smaller group",
                                 counted(group.size, "rank")));
  } catch (const Fault& fault) {
    dsl::Diagnostic diagnostic = fault.failure().diagnostic;
    diagnostic.remark.message.insert(0, fmt::format("at {}, ", counted(group.size, "rank")));
    throw dsl::Error(std::move(diagnostic));
  } catch (const Misfit&) {
    throw_if_faulty(verify(definition, group));
    throw std::logic_error("the verifier accepts a group that does not finish");
  }
}

}  // namespace tutti::compiler
