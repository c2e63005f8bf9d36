#include "compiler/expand/expand.hpp"

#include <stdexcept>

#include "compiler/expand/evaluator.hpp"
#include "dsl/suggest.hpp"

namespace tutti::compiler {
namespace {

void check(const Case& group) {
  if (group.size < 1)
    throw std::invalid_argument(fmt::format("a group needs at least 1 rank, not {}", group.size));
  if (group.root < 0 || group.root >= group.size) {
    throw std::invalid_argument(fmt::format("root {} is not in a group of {}", group.root, group.size));
  }
  if (!group.hosts.empty() && std::ssize(group.hosts) != group.size) {
    throw std::invalid_argument(
        fmt::format("hosts are given for {} ranks, but the group has {}", group.hosts.size(), group.size));
  }
  const Levels& levels = group.levels;
  for (const auto* places : {&levels.switches, &levels.sockets, &levels.numa_nodes, &levels.caches}) {
    if (places->empty() || std::ssize(*places) == group.size) continue;
    throw std::invalid_argument(fmt::format(
        "a level of the machine is given for {} ranks, but the group has {}", places->size(), group.size));
  }
}

std::size_t parameter_index(const dsl::Definition& definition, const std::string& name) {
  std::vector<std::string> names;
  std::string listing;
  for (const dsl::ParameterInfo& parameter : definition.parameters) {
    if (parameter.name == name) return names.size();
    listing += fmt::format("{}`{}`", names.empty() ? "" : ", ", parameter.name);
    names.push_back(parameter.name);
  }
  throw std::invalid_argument(fmt::format("`{}` has no parameter `{}` (it has {}){}", definition.name, name,
                                          names.empty() ? "none" : listing, dsl::did_you_mean(name, names)));
}

}  // namespace

struct Expander::State {
  State(const dsl::Definition& definition, const Case& group, const Limits& limits)
      : module(definition.module),
        body(*definition.body),
        start{definition.kind, 0, group.size, group.root},
        budget(limits),
        groups(group, budget),
        arguments(definition.parameters.size()) {}

  evaluation::Value evaluate_argument(const std::string& name, const std::string& text) {
    try {
      const auto constant = dsl::load_constant({name, text});
      evaluation::Recorder recorder(start, budget);
      evaluation::Evaluator evaluator(budget, groups, recorder, {});
      evaluator.run(*constant);
      return evaluator.result();
    } catch (const dsl::Error& error) {
      throw std::invalid_argument(
          fmt::format("can't set `{}` to `{}`: {}", name, text, error.diagnostic().remark.message));
    }
  }

  std::shared_ptr<const dsl::Module> module;  ///< Keeps `body` alive.
  const dsl::Routine& body;
  Schedule start;
  evaluation::Budget budget;
  evaluation::Groups groups;
  std::vector<std::optional<evaluation::Value>> arguments;
};

Expander::Expander(const dsl::Definition& definition, const Case& group, const Limits& limits) {
  check(group);
  state_ = std::make_unique<State>(definition, group, limits);
  for (const auto& [name, text] : group.parameters) {
    const std::size_t index = parameter_index(definition, name);
    state_->arguments[index] = state_->evaluate_argument(name, text);
  }
}

Expander::~Expander() = default;

std::int64_t Expander::steps_taken() const { return state_->budget.steps_taken(); }

std::variant<Schedule, Refusal> Expander::expand(int rank) {
  State& state = *state_;
  if (rank < 0 || rank >= state.start.size) {
    throw std::invalid_argument(fmt::format("rank {} is not in a group of {}", rank, state.start.size));
  }
  state.start.rank = rank;
  state.budget.restart_steps();
  state.groups.restart(rank);
  evaluation::Recorder recorder(state.start, state.budget);
  evaluation::Evaluator evaluator(state.budget, state.groups, recorder, state.arguments);
  if (std::optional<Refusal> refusal = evaluator.run(state.body)) return std::move(*refusal);
  return recorder.finish();
}

}  // namespace tutti::compiler
