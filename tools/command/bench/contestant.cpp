#include "tools/command/bench/contestant.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "runtime/api/internals.hpp"

namespace tutti::bench {
namespace {

using api::Internals;

class TuttiContestant final : public Contestant {
 public:
  TuttiContestant(Team& team, api::SharedAlgorithm algorithm)
      : team_(team), world_(team.world()), algorithm_(std::move(algorithm)) {}

  void prepare(const Call& call) override {
    algorithm_ ? world_.use(Schedule(algorithm_)) : world_.use_rules(call.kind);
    world_.prepare(call);
  }

  void run(std::span<const Call> calls) override {
    for (const Call& call : calls) world_.run(call);
  }

  WhatRan describe() override {
    const Report report = world_.last_call();
    WhatRan ran{.schedule = std::string{report.schedule},
                .reason = std::string{report.reason},
                .proof = std::string{report.proof},
                .transport = transports_in(report),
                .engine = engines_in(report)};
    const api::Algorithm& algorithm = *Internals::last_algorithm(world_);
    ran.parameters = algorithm.parameters;
    for (const dsl::ParameterInfo& parameter : algorithm.definition.parameters)
      ran.parameters.try_emplace(parameter.name, parameter.default_text);
    if (report.engine == Engine::jit) ran.compilation = Internals::last_compilation(world_);
    return ran;
  }

 private:
  /// The names for which some rank says yes.
  std::string pooled(const std::vector<std::pair<std::string_view, bool>>& answers) {
    std::vector<std::string_view> names;
    for (const auto& [name, yes] : answers) {
      if (team_.any(yes)) names.push_back(name);
    }
    return names.empty() ? "none" : fmt::format("{}", fmt::join(names, "+"));
  }

  std::string transports_in(const Report& report) {
    if (report.engine == Engine::offload) return std::string{report.transports};
    std::vector<std::pair<std::string_view, bool>> answers;
    for (const std::string_view name : compiler::transport_names())
      answers.emplace_back(name, report.transports.find(name) != std::string_view::npos);
    return pooled(answers);
  }

  /// A step with a long transfer goes to the streaming engine, whatever code the program has.
  std::string engines_in(const Report& report) {
    if (report.engine == Engine::offload) return std::string{name_of(report.engine)};
    const compiler::Program& program = Internals::last_program(world_);
    const auto& steps = program.plan().steps;
    const auto streams = [&](compiler::Plan::Range step) {
      return program.operations()[step.begin].streamed;
    };
    const bool runs_code = !std::ranges::all_of(steps, streams);
    std::vector<std::pair<std::string_view, bool>> answers;
    for (const Engine engine : {Engine::interpreter, Engine::jit, Engine::aot})
      answers.emplace_back(name_of(engine), runs_code && report.engine == engine);
    answers.emplace_back("streaming", std::ranges::any_of(steps, streams));
    return pooled(answers);
  }

  Team& team_;
  Communicator& world_;
  api::SharedAlgorithm algorithm_;
};

}  // namespace

std::unique_ptr<Contestant> make_contestant(Team& team, api::SharedAlgorithm algorithm) {
  return std::make_unique<TuttiContestant>(team, std::move(algorithm));
}

}  // namespace tutti::bench
