// Timed batches of one call. Each call of a batch has buffers of its own, so the calls run back to back and
// yet every result is checked. Contestants take turns on the same buffers.
#pragma once

#include <chrono>
#include <deque>

#include "runtime/transport/link.hpp"
#include "tools/command/bench/contestant.hpp"
#include "tools/command/bench/workload.hpp"

namespace tutti::bench {

/// All of a call but its length and its schedule.
struct TrialSpec {
  dsl::Kind kind = dsl::Kind::allreduce;
  Type type = Type::f32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  bool stable = false;  ///< The buffers stay registered with the RDMA device.

  /// For rows of `bytes`, rounded up to whole elements.
  [[nodiscard]] Problem problem(std::uint64_t bytes, int size) const;
};

struct Batch {
  double seconds = 0;        ///< The slowest rank's mean, per call.
  std::uint64_t wrong = 0;   ///< Elements, on this rank.
  runtime::Traffic traffic;  ///< What this rank's links did.
};

/// Every member but the constructor is collective.
class Trial {
 public:
  Trial(Team& team, const TrialSpec& spec, std::uint64_t bytes);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] std::size_t longest_batch() const { return workloads_.size(); }

  /// Prepares the contestant for its first turn.
  WhatRan introduce(Contestant& contestant);

  /// If the contestant's turn is new, it first makes a call that is checked and not timed.
  Batch time_batch(Contestant& contestant, std::size_t calls);

  /// The time that the slowest rank spends in starting a call and in waiting for it, if it sleeps in between.
  /// It must be the turn of a contestant that runs on the team's world.
  Batch time_around_sleep(double sleep_seconds);

 private:
  Batch run_batch(Contestant& contestant, std::size_t count);

  Team& team_;
  Problem problem_;
  std::deque<Workload> workloads_;
  const Contestant* in_turn_ = nullptr;
};

/// Throws if `ranks` such problems would not fit this machine's memory.
void require_memory(const Problem& problem, int ranks);

double seconds_since(std::chrono::steady_clock::time_point start);

}  // namespace tutti::bench
