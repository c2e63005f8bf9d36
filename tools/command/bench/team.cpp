#include "tools/command/bench/team.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include "compiler/catalog/catalog.hpp"
#include "compiler/pipeline.hpp"
#include "compiler/verify/verify.hpp"
#include "runtime/bootstrap/launcher.hpp"
#include "runtime/group/formation.hpp"
#include "tools/command/bench/make_program.hpp"
#include "tools/command/launch/local_job.hpp"

namespace tutti::bench {
namespace {

void bind_to_own_cpu(int rank, int ranks) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < ranks) return;
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || seen++ != rank) continue;
    cpu_set_t own;
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
  }
}

}  // namespace

Team::Team(runtime::Settings settings) {
  const runtime::Launch launch = runtime::find_launcher(settings);
  group_ = runtime::form_group(launch.bootstrap, [&]() -> runtime::Setup {
    auto endpoint =
        std::make_shared<runtime::Endpoint>(settings, runtime::Endpoint::Options{.route = launch.route});
    // Even a group of one, which makes no link, must not pretend to run over verbs.
    if (settings.transports == std::vector{runtime::Transport::verbs}) {
      try {
        endpoint->devices({});
      } catch (const runtime::Declined& reason) {
        throw Error(Cause::unavailable, fmt::format("verbs is not available: {}", reason.what()));
      }
    }
    return {endpoint, {}};
  });
  barrier_ = make("barrier/dissemination", Type::u8, Op::sum);
  largest_ = make("allreduce/recursive_doubling", Type::f64, Op::max);
  total_ = make("allreduce/recursive_doubling", Type::u64, Op::sum);
}

int Team::ranks_here() const {
  const std::uint64_t here = group_->endpoint()->contact().machine;
  return static_cast<int>(std::ranges::count(*group_->members().contacts, here, &runtime::Contact::machine));
}

compiler::Case Team::case_of(int root, compiler::Parameters parameters) const {
  return {group_->size(), root, group_->members().hosts(), std::move(parameters)};
}

std::unique_ptr<compiler::Program> Team::make(const std::string& schedule, Type type, Op op) const {
  const dsl::Definition& definition = catalog::builtin(schedule);
  const compiler::Case where = case_of(0, {});
  return compiler::make_program(compiler::make_plan(definition, where, group_->rank(), {}), definition, where,
                                1, type, op);
}

void Team::meet() { group_->run(*barrier_, nullptr, nullptr); }

double Team::largest(double value) {
  double result = 0;
  group_->run(*largest_, &value, &result);
  return result;
}

std::uint64_t Team::total(std::uint64_t value) {
  std::uint64_t result = 0;
  group_->run(*total_, &value, &result);
  return result;
}

int run_ranks(int ranks, const std::function<int(int)>& rank_main) {
  if (ranks == 0) return rank_main(-1);
  return launch::run_local_job(ranks, [&](int rank) {
    bind_to_own_cpu(rank, ranks);
    return rank_main(rank);
  });
}

std::string prove(const dsl::Definition& definition, const compiler::Case& group) {
  const compiler::Verdict verdict = compiler::verify_group(definition, group);
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
  if (verdict.sound()) return verdict.note;
  compiler::expand_one(definition, group, 0);
  throw Error(Cause::schedule,
              fmt::format("{} could not be verified: {}", catalog::full_name(definition), verdict.note));
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace tutti::bench
