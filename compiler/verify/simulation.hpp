// Runs all ranks of a group together, with no buffering.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <span>
#include <vector>

#include "compiler/verify/fault.hpp"
#include "compiler/verify/rank_memory.hpp"
#include "compiler/verify/rank_sets.hpp"

namespace tutti::compiler {

/// What the simulation knows of one transfer.
struct TransferState {
  static constexpr std::uint32_t no_other_half = std::numeric_limits<std::uint32_t>::max();

  std::uint32_t other_half = no_other_half;  ///< Among the peer's transfers.
  std::uint32_t traffic_at = 0;
  bool is_open = false;  ///< Its step has begun, and it has not met its other half.
};

struct SimulatedRank {
  const Schedule* schedule;
  RankMemory memory;
  std::vector<TransferState> messages;  ///< One for each transfer, local ones too.
  std::vector<Term> traffic;
  std::int64_t open_messages = 0;
  RankSets::Set heard = RankSets::nobody;    ///< Before the current step.
  RankSets::Set hearing = RankSets::nobody;  ///< After it.
};

class Simulation {
 public:
  /// Runs the ranks to their ends, or throws a `Fault`. Does not look at the results.
  Simulation(const std::vector<Schedule>& schedules, Meter& meter);

  [[nodiscard]] std::span<const SimulatedRank> ranks() const { return ranks_; }
  [[nodiscard]] Terms& terms() { return terms_; }
  [[nodiscard]] const RankSets& rank_sets() const { return rank_sets_; }

  /// Whether every transfer joined blocks that are equally long even if each row has its own length.
  [[nodiscard]] bool allows_uneven() const { return allows_uneven_; }

 private:
  void add_rank(const Schedule& schedule);
  void pair_messages();
  void advance(int rank);
  void open_step(int rank);
  void meet(int sender, std::size_t send, int receiver, std::size_t receive);

  Terms terms_;
  RankSets rank_sets_;
  bool allows_uneven_;
  std::vector<SimulatedRank> ranks_;
  std::deque<int> ready_;
};

/// Why ranks that have not finished can't go on: an `unmatched` or a `deadlock` fault.
Fault explain_stall(std::span<const SimulatedRank> ranks);

/// Why a send and the receive that it meets don't fit each other.
Fault explain_mismatch(const Schedule& sender, std::size_t send, const Schedule& receiver,
                       std::size_t receive);

}  // namespace tutti::compiler
