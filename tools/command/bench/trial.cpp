#include "tools/command/bench/trial.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "compiler/pipeline.hpp"
#include "runtime/reduce/reduction.hpp"
#include "tools/command/bench/make_program.hpp"

namespace tutti::bench {
namespace {

using runtime::Clock;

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
  const dsl::KindTraits& kind = dsl::traits(definition->kind);
  const std::size_t element = kind.reduces ? runtime::element_bytes(type, op) : runtime::bytes_of(type);
  const std::uint64_t count = kind.output == dsl::Rows::none ? 0 : (bytes + element - 1) / element;
  return {definition->kind, type, op, count, size, root};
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
    : team_(team), problem_(spec.problem(bytes, team.group().size())) {
  runtime::Group& group = team.group();
  const std::size_t calls = std::clamp<std::size_t>(
      batch_bytes / (input_bytes(problem_) + output_bytes(problem_) + 1), 1, most_calls);
  for (Problem each = problem_; workloads_.size() < calls; each.round += 1 << 20 | 1) {
    workloads_.emplace_back(each, group.rank(), spec.in_place, true);
  }
  const compiler::Case where = team.case_of(spec.root, spec.parameters);
  program_ = compiler::make_program(
      compiler::make_plan(*spec.definition, where, group.rank(), {workloads_[0].overlap()}), *spec.definition,
      where, problem_.count, spec.type, spec.op);
  group.connect(*program_);
  if (spec.engine != compiler::Engine::jit) return;
  const Clock::time_point start = Clock::now();
  const runtime::JitCode code = runtime::jit_compile(*program_, team.settings());
  compile_seconds_ = seconds_since(start);
  code_source_ = code.source;
  program_->install(code.advance, compiler::Engine::jit);
}

double Trial::time_batch(std::size_t calls) {
  runtime::Group& group = team_.group();
  std::vector<std::pair<const void*, void*>> buffers;
  for (std::size_t call = 0; call < calls; ++call) {
    workloads_[call].refill();
    buffers.emplace_back(workloads_[call].input(), workloads_[call].output());
  }
  // The first meeting wakes the ranks that fell asleep while others were filling, so that the second is
  // tight.
  team_.meet();
  team_.meet();
  const runtime::Traffic before = group.traffic();
  const Clock::time_point start = Clock::now();
  for (const auto& [input, output] : buffers) group.run(*program_, input, output);
  const double seconds = seconds_since(start);
  traffic_ = group.traffic() - before;
  // Checking waits for all, or on a crowded machine it would take time from ranks that are still being timed.
  const double slowest = team_.largest(seconds);
  for (std::size_t call = 0; call < calls; ++call) wrong_ += workloads_[call].count_wrong();
  return slowest / static_cast<double>(calls);
}

double Trial::time_around_sleep(double sleep_seconds) {
  Workload& workload = workloads_[0];
  workload.refill();
  runtime::Request request{program_.get(), workload.input(), workload.output()};
  team_.meet();
  team_.meet();
  const Clock::time_point start = Clock::now();
  team_.group().start(request);
  double seconds = seconds_since(start);
  std::this_thread::sleep_for(std::chrono::duration<double>(sleep_seconds));
  const Clock::time_point awake = Clock::now();
  team_.group().wait(request);
  seconds += seconds_since(awake);
  const double slowest = team_.largest(seconds);
  wrong_ += workload.count_wrong();
  return slowest;
}

}  // namespace tutti::bench
