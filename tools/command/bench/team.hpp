// The ranks of a benchmark, and the few collectives with which they keep in step and pool their figures.
#pragma once

#include <functional>

#include "compiler/expand/expand.hpp"
#include "runtime/group/group.hpp"

namespace tutti::bench {

class Team {
 public:
  /// Joins the job that this process was started in.
  explicit Team(runtime::Settings settings);

  runtime::Group& group() { return *group_; }
  [[nodiscard]] const runtime::Settings& settings() const { return group_->endpoint()->settings(); }
  [[nodiscard]] bool leads() const { return group_->rank() == 0; }
  /// How many ranks share this machine.
  [[nodiscard]] int ranks_here() const;
  [[nodiscard]] compiler::Case case_of(int root, compiler::Parameters parameters) const;

  void meet();
  double largest(double value);
  std::uint64_t total(std::uint64_t value);

 private:
  std::unique_ptr<compiler::Program> make(const std::string& schedule, Type type, Op op) const;

  std::unique_ptr<runtime::Group> group_;
  std::unique_ptr<compiler::Program> barrier_;
  std::unique_ptr<compiler::Program> largest_;
  std::unique_ptr<compiler::Program> total_;
};

/// Runs `rank_main` as `ranks` local processes, each on a CPU of its own if there are enough, and returns the
/// job's exit status. With 0 ranks, runs it here, as one rank of the launcher's job, and passes it -1.
int run_ranks(int ranks, const std::function<int(int local_rank)>& rank_main);

/// Proves the schedule for this group, or throws. Returns what was covered.
std::string prove(const dsl::Definition& definition, const compiler::Case& group);

double median(std::vector<double> values);

}  // namespace tutti::bench
