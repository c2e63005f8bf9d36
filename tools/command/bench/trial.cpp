#include "tools/command/bench/trial.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "runtime/api/internals.hpp"
#include "runtime/reduce/reduction.hpp"

namespace tutti::bench {
namespace {

using api::Internals;
using Clock = std::chrono::steady_clock;

/// A batch's buffers stay in the cache, as an application's would if it had just written them.
constexpr std::size_t batch_bytes = 128 << 10;
constexpr std::size_t most_calls = 100;

runtime::Traffic operator-(const runtime::Traffic& a, const runtime::Traffic& b) {
  return {a.messages - b.messages,
          a.work_requests - b.work_requests,
          a.post_calls - b.post_calls,
          a.signalled - b.signalled,
          a.credit_messages - b.credit_messages,
          a.registrations - b.registrations,
          a.staged_bytes - b.staged_bytes};
}

}  // namespace

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Problem TrialSpec::problem(std::uint64_t bytes, int size) const {
  const dsl::KindTraits& traits = dsl::traits(kind);
  const std::size_t element = traits.reduces ? runtime::element_bytes(type, op) : runtime::bytes_of(type);
  const std::uint64_t count = traits.output == dsl::Rows::none ? 0 : (bytes + element - 1) / element;
  return {kind, type, op, count, size, root};
}

void require_memory(const Problem& problem, int ranks) {
  const dsl::KindTraits& kind = dsl::traits(problem.kind);
  const auto rows = static_cast<double>(dsl::row_count(kind.input, problem.size) +
                                        dsl::row_count(kind.output, problem.size));
  const double needed = rows * static_cast<double>(row_bytes(problem)) * ranks;
  const double present =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (needed <= 0.75 * present) return;
  throw Error(Cause::resource,
              fmt::format("buffers for rows of {} bytes would take {:.1f} GiB of this machine's {:.1f} GiB",
                          row_bytes(problem), needed / (1 << 30), present / (1 << 30)));
}

Trial::Trial(Team& team, const TrialSpec& spec, std::uint64_t bytes)
    : team_(team), problem_(spec.problem(bytes, team.size())) {
  const std::size_t calls = std::clamp<std::size_t>(
      batch_bytes / (input_bytes(problem_) + output_bytes(problem_) + 1), 1, most_calls);
  for (Problem each = problem_; workloads_.size() < calls; each.round += 1 << 20 | 1)
    workloads_.emplace_back(each, team.rank(), spec.in_place, spec.stable);
}

WhatRan Trial::introduce(Contestant& contestant) {
  contestant.prepare(workloads_.front().call());
  in_turn_ = &contestant;
  return contestant.describe();
}

Batch Trial::time_batch(Contestant& contestant, std::size_t calls) {
  std::uint64_t wrong = 0;
  if (std::exchange(in_turn_, &contestant) != &contestant) {
    contestant.prepare(workloads_.front().call());
    wrong = run_batch(contestant, 1).wrong;
  }
  Batch batch = run_batch(contestant, calls);
  batch.wrong += wrong;
  return batch;
}

Batch Trial::run_batch(Contestant& contestant, std::size_t count) {
  std::vector<Call> calls;
  for (std::size_t i = 0; i < count; ++i) {
    workloads_[i].refill();
    calls.push_back(workloads_[i].call());
  }
  // The first meeting wakes the ranks that fell asleep while others were filling, so that the second is
  // tight.
  team_.meet();
  const runtime::Traffic before = Internals::traffic(team_.world());
  team_.meet();
  const Clock::time_point start = Clock::now();
  contestant.run(calls);
  const double seconds = seconds_since(start);
  // Checking waits for all, or on a crowded machine it would take time from ranks that are still being timed.
  Batch batch{.seconds = team_.largest(seconds) / static_cast<double>(count),
              .traffic = Internals::traffic(team_.world()) - before};
  for (std::size_t i = 0; i < count; ++i) batch.wrong += workloads_[i].count_wrong();
  return batch;
}

Batch Trial::time_around_sleep(double sleep_seconds) {
  Workload& workload = workloads_.front();
  workload.refill();
  team_.meet();
  team_.meet();
  const Clock::time_point start = Clock::now();
  Request request = team_.world().start(workload.call());
  double seconds = seconds_since(start);
  std::this_thread::sleep_for(std::chrono::duration<double>(sleep_seconds));
  const Clock::time_point awake = Clock::now();
  request.wait();
  seconds += seconds_since(awake);
  return {.seconds = team_.largest(seconds), .wrong = workload.count_wrong()};
}

}  // namespace tutti::bench
