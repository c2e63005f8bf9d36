// The optimizer and lowering keep the meaning of any schedule, and the verifier notices if a pass does not.
#include <random>
#include <set>

#include "compiler/verify/lengths.hpp"
#include "compiler/verify/prove.hpp"
#include "compiler/verify/replay.hpp"
#include "tests/verify/support.hpp"

using namespace tutti;
using namespace tutti::compiler;

namespace {

const dsl::Source no_file{"random.tutti", ""};
const dsl::Location nowhere{&no_file, 1, 1};

/// Makes a group's schedules that finish, have no races, read only filled blocks and fill every result. What
/// they compute is arbitrary, which asks more of the optimizer than a right result would: no stray operand is
/// harmless.
class RandomGroup {
 public:
  explicit RandomGroup(unsigned seed) : random_(seed), uneven_(pick(2) == 0), spares_output_(pick(2) == 0) {
    constexpr int first_kind = static_cast<int>(dsl::Kind::bcast);
    const auto kind = static_cast<dsl::Kind>(first_kind + pick(dsl::kind_traits.size() - first_kind));
    uneven_ = uneven_ && applicable_properties(kind).uneven;
    const int size = 1 + pick(3);
    Schedule schedule{kind, 0, size, pick(size), 1 + pick(3)};
    schedule.scratch_blocks = (1 + pick(2 * size)) * schedule.pieces;
    for (; schedule.rank < size; ++schedule.rank) add_rank(schedule);
    for (int steps = pick(12); steps > 0; --steps) {
      for (int transfers = 1 + pick(4); transfers > 0; --transfers) add_random_transfer();
      end_step();
    }
    for (Rank& rank : ranks_) fill_result(rank);
  }

  [[nodiscard]] std::vector<Schedule> schedules() const {
    std::vector<Schedule> all;
    all.reserve(ranks_.size());
    for (const Rank& rank : ranks_) all.push_back(rank.schedule);
    return all;
  }

 private:
  struct Block {
    Run run;
    bool is_writable;
    bool is_filled;
    bool is_stored = false;  ///< In this step; likewise below.
    bool is_reduced = false;
  };

  struct Rank {
    Schedule schedule;
    std::vector<Block> blocks;
  };

  int pick(std::size_t count) { return static_cast<int>(random_() % count); }

  void add_rank(const Schedule& schedule) {
    Rank& rank = ranks_.emplace_back(Rank{schedule});
    const bool has_data = !only_root_has_data(schedule.kind) || schedule.rank == schedule.root;
    for (const Buffer buffer : {Buffer::input, Buffer::output, Buffer::scratch}) {
      const bool is_filled = has_data && buffer == data_buffer(schedule.kind);
      const std::int64_t count =
          buffer == Buffer::scratch ? schedule.scratch_blocks : buffer_blocks(schedule, buffer);
      for (std::int64_t i = 0; i < count; ++i) {
        rank.blocks.push_back({{i, 1, buffer}, buffer != Buffer::input && !is_filled, is_filled});
      }
    }
  }

  /// The first block from `start` on, going round, that may be stored in `to`.
  std::optional<std::size_t> find_source(const Rank& source, std::size_t start, const Rank& target,
                                         Run to) const {
    for (std::size_t i = 0; i < source.blocks.size(); ++i) {
      const Block& block = source.blocks[(start + i) % source.blocks.size()];
      if (block.is_filled && !piece_mismatch({block.run}, {to}, source.schedule.pieces) &&
          (!uneven_ || RowLengths(source.schedule).match({block.run}, RowLengths(target.schedule), {to}))) {
        return (start + i) % source.blocks.size();
      }
    }
    return std::nullopt;
  }

  void add_random_transfer() {
    Rank& target = ranks_[pick(ranks_.size())];
    Rank& source = pick(2) == 0 ? target : ranks_[pick(ranks_.size())];
    const bool reduces = dsl::traits(target.schedule.kind).reduces && pick(2) == 0;
    Blocks from;
    Blocks to;
    std::size_t next_from = pick(source.blocks.size());
    std::size_t next_to = pick(target.blocks.size());
    for (int tries = 1 + pick(8); tries > 0; --tries) {
      Block& block = target.blocks[(next_to += pick(4) == 0 ? pick(9) : 1) % target.blocks.size()];
      if (!block.is_writable || block.is_stored || (reduces ? !block.is_filled : block.is_reduced)) continue;
      if (spares_output_ && block.run.buffer == Buffer::output) continue;
      const std::optional<std::size_t> found = find_source(source, next_from, target, block.run);
      if (!found) continue;
      next_from = *found + 1;
      (reduces ? block.is_reduced : block.is_stored) = true;
      append(from, source.blocks[*found].run);
      append(to, block.run);
    }
    if (!to.empty()) add_transfer(source, from, target, to, reduces);
  }

  void add_transfer(Rank& source, const Blocks& from, Rank& target, const Blocks& to, bool reduces) {
    std::vector<Transfer>& transfers = target.schedule.transfers;
    if (&source == &target && pick(8) != 0) {
      transfers.push_back({reduces ? Action::combine : Action::copy, -1, step_, &nowhere, from, to});
      return;
    }
    transfers.push_back(
        {reduces ? Action::reduce : Action::recv, source.schedule.rank, step_, &nowhere, {}, to});
    source.schedule.transfers.push_back({Action::send, target.schedule.rank, step_, &nowhere, from});
  }

  void fill_result(Rank& rank) {
    if (!dsl::has_result(rank.schedule.kind, rank.schedule.rank, rank.schedule.root)) return;
    for (Block& block : rank.blocks) {
      if (block.run.buffer != Buffer::output) continue;
      for (std::size_t i = rank.schedule.rank; !block.is_filled && !block.is_stored; ++i) {
        Rank& source = ranks_[i % ranks_.size()];
        const auto found = find_source(source, pick(source.blocks.size()), rank, block.run);
        if (found) add_transfer(source, {source.blocks[*found].run}, rank, {block.run}, false);
        block.is_stored = found.has_value();
      }
      if (pick(2) == 0) end_step();
    }
  }

  void end_step() {
    ++step_;
    for (Rank& rank : ranks_) {
      for (Block& block : rank.blocks)
        block = {block.run, block.is_writable, block.is_filled || block.is_stored};
    }
  }

  std::mt19937 random_;
  bool uneven_;
  bool spares_output_;  ///< Until the end, so that scratch can move there.
  std::vector<Rank> ranks_;
  std::uint32_t step_ = 0;
};

/// The message of the compiler bug that is found, or nothing.
std::string bug_found(const std::string& good_case, const decltype(Stages::optimize)& optimizer) {
  const dsl::Definition definition = load_case("good/" + good_case + ".tutti").front();
  Meter meter(default_budget);
  try {
    prove(definition, expand_group(definition, {5}, meter), meter, {.optimize = optimizer});
    return "";
  } catch (const Fault& fault) {
    CHECK(fault.failure().compiler_bug);
    return fault.what();
  }
}

template <void (*damage)(Schedule&, const Target&)>
void optimize_and(Schedule& schedule, const Target& target, const PassLog& log) {
  optimize(schedule, target, log);
  damage(schedule, target);
}

void forget_seeds(Schedule& schedule, const Target& /*target*/) {
  std::erase_if(schedule.transfers, [](const Transfer& transfer) { return transfer.action == Action::seed; });
}

void split_steps(Schedule& schedule, const Target& /*target*/) {
  std::uint32_t step = 0;
  for (Transfer& transfer : schedule.transfers) transfer.step = step++;
}

void send_block_zero(Schedule& schedule, const Target& /*target*/) {
  for (Transfer& transfer : schedule.transfers) {
    if (transfer.action == Action::send && transfer.from[0].buffer == Buffer::input)
      transfer.from[0].first = 0;
  }
}

void lose_scratch(Schedule& schedule, const Target& /*target*/) { schedule.scratch_blocks = 0; }

void alias_without_saving(Schedule& schedule, const Target& target, const PassLog& log) {
  optimize(schedule, {.uneven = target.uneven}, log);
  schedule.overlap = target.overlap;
  if (target.overlap == Overlap::none) return;
  const SharedMemory shared = shared_memory(schedule, target.overlap);
  for_each_run(schedule, [&](Run& run) { run = shared.renamed(run); });
  std::erase_if(schedule.transfers, [](const Transfer& transfer) { return transfer.from == transfer.to; });
}

void ignore_uneven(Schedule& schedule, const Target& target, const PassLog& log) {
  optimize(schedule, {target.overlap}, log);
}

}  // namespace

TEST_CASE("random schedules keep their meaning for every target") {
  std::set<std::string_view> effective_passes;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    const std::vector<Schedule> schedules = RandomGroup(seed).schedules();
    Meter meter(default_budget);
    Simulation simulation(schedules, meter);
    for (const SimulatedRank& rank : simulation.ranks()) {
      for (const Target& target : targets_of(*rank.schedule, simulation.allows_uneven())) {
        Schedule optimized = *rank.schedule;
        std::string text;
        const PassLog note_effect = [&](std::string_view pass, const Schedule& after) {
          if (std::exchange(text, to_text(after)) != text) effective_passes.insert(pass);
        };
        optimize(optimized, target, seed < 100 ? note_effect : PassLog());
        try {
          check_compiled(rank, target, simulation.terms(), nowhere);
        } catch (const Fault& fault) {
          FAIL("seed ", seed, ": ", std::string(fault.what()), "\n", to_text(*rank.schedule),
               to_text(optimized), to_text(lower(optimized, target, "random")));
        }
      }
    }
  }
  CHECK(effective_passes.size() == 10);
}

TEST_CASE("a broken pass is reported as a compiler bug") {
  CHECK(bug_found("allreduce_ring", optimize).empty());
  CHECK(bug_found("allreduce_ring", optimize_and<forget_seeds>) ==
        "rank 0 reduces into output[4] before it holds anything once optimized for separate buffers; the "
        "schedule "
        "is sound, so this is a compiler bug");
  CHECK(bug_found("allreduce_ring", optimize_and<split_steps>)
            .starts_with("rank 0 groups its messages into other steps"));
  CHECK(bug_found("reduce_scatter_circulant", optimize_and<send_block_zero>)
            .starts_with("rank 0 sends other data"));
  CHECK(bug_found("reduce_scatter_circulant", optimize_and<lose_scratch>)
            .starts_with("rank 0 writes a block that it may not"));
  CHECK(bug_found("alltoall_bruck", alias_without_saving).find("for buffers that start at one address") !=
        std::string::npos);
  CHECK(bug_found("reduce_scatter_circulant", ignore_uneven).find("and uneven rows") != std::string::npos);
}
