// The ranks of a benchmark, and the few collectives with which they keep in step and pool their figures.
#pragma once

#include <functional>
#include <optional>
#include <tutti/tutti.hpp>

#include "runtime/select/knowledge.hpp"

namespace tutti::bench {

class Team {
 public:
  /// Joins the launcher's job, or with an exchange, the ranks that it reaches.
  explicit Team(Context::Options options, const std::optional<Exchange>& exchange = {});

  /// For the calls that are timed. The team's own calls run on another, so the two never disturb each other.
  Communicator& world() { return world_; }
  [[nodiscard]] int rank() const { return world_.rank(); }
  [[nodiscard]] int size() const { return world_.size(); }
  [[nodiscard]] bool leads() const { return rank() == 0; }
  /// How many ranks share this machine.
  [[nodiscard]] int ranks_here() const;
  [[nodiscard]] const api::Placement& placement() const { return placement_; }

  void meet();
  double largest(double value);
  std::uint64_t total(std::uint64_t value);
  /// Whether it holds on some rank.
  bool any(bool condition) { return total(condition ? 1 : 0) != 0; }

 private:
  Communicator world_;
  Communicator own_;
  api::Placement placement_;
};

/// Runs `rank_main` as `ranks` local processes, each on a CPU of its own if there are enough, and returns the
/// job's exit status. With 0 ranks, runs it here, as one rank of the launcher's job, and passes it -1.
int run_ranks(int ranks, const std::function<int(int local_rank)>& rank_main);

}  // namespace tutti::bench
