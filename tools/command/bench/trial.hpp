// Timed batches of one call. Each call of a batch has buffers of its own, so the calls run back to back and
// yet every result is checked.
#pragma once

#include <deque>

#include "runtime/jit/jit.hpp"
#include "tools/command/bench/team.hpp"
#include "tools/command/bench/workload.hpp"

namespace tutti::bench {

struct TrialSpec {
  const dsl::Definition* definition = nullptr;
  compiler::Parameters parameters;
  Type type = Type::f32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  compiler::Engine engine = compiler::Engine::jit;

  /// For rows of `bytes`, rounded up to whole elements.
  [[nodiscard]] Problem problem(std::uint64_t bytes, int size) const;
};

/// Every member is collective.
class Trial {
 public:
  /// Connects and compiles. The schedule must be sound.
  Trial(Team& team, const TrialSpec& spec, std::uint64_t bytes);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const compiler::Program& program() const { return *program_; }
  [[nodiscard]] std::size_t longest_batch() const { return workloads_.size(); }

  /// The slowest rank's mean seconds per call.
  double time_batch(std::size_t calls);
  /// The seconds that the slowest rank spends in starting a call and in waiting for it, if it sleeps in
  /// between.
  double time_around_sleep(double sleep_seconds);

  /// On this rank, so far.
  [[nodiscard]] std::uint64_t wrong_elements() const { return wrong_; }
  /// What this rank's links did in the last batch.
  [[nodiscard]] const runtime::Traffic& batch_traffic() const { return traffic_; }
  [[nodiscard]] double compile_seconds() const { return compile_seconds_; }
  [[nodiscard]] runtime::CodeSource code_source() const { return code_source_; }

 private:
  Team& team_;
  Problem problem_;
  std::deque<Workload> workloads_;
  std::unique_ptr<compiler::Program> program_;
  std::uint64_t wrong_ = 0;
  runtime::Traffic traffic_;
  double compile_seconds_ = 0;
  runtime::CodeSource code_source_ = runtime::CodeSource::compiled;
};

/// Throws if `ranks` such problems would not fit this machine's memory.
void require_memory(const Problem& problem, int ranks);

double seconds_since(runtime::Clock::time_point start);

}  // namespace tutti::bench
