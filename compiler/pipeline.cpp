#include "compiler/pipeline.hpp"

#include <fmt/format.h>

#include <tutti/error.hpp>

#include "compiler/expand/levels_hash.hpp"
#include "compiler/lower/lower.hpp"

namespace tutti::compiler {
namespace {

std::string title_of(const dsl::Definition& definition) {
  return fmt::format("{}/{}", dsl::traits(definition.kind).name, definition.name);
}

std::uint32_t operands_of(const dsl::Definition& definition, const Case& group, int rank) {
  if (!dsl::has_result(definition.kind, rank, group.root)) return 0;
  if (definition.kind == dsl::Kind::scan) return rank + 1;
  return definition.kind == dsl::Kind::exscan ? rank : group.size;
}

}  // namespace

Schedule expand_one(const dsl::Definition& definition, const Case& group, int rank) {
  std::variant<Schedule, Refusal> result = Expander(definition, group).expand(rank);
  if (const auto* refusal = std::get_if<Refusal>(&result)) {
    throw Error(Cause::schedule,
                fmt::format("{}:{}: {} does not apply to {} ranks: {}", refusal->where->source->name,
                            refusal->where->line, title_of(definition), group.size, refusal->message));
  }
  return std::get<Schedule>(std::move(result));
}

std::shared_ptr<const Plan> make_plan(const dsl::Definition& definition, const Case& group, int rank,
                                      const Target& target) {
  Schedule schedule = expand_one(definition, group, rank);
  optimize(schedule, target);
  Plan plan = lower(schedule, target, title_of(definition));
  plan.operands = operands_of(definition, group, rank);
  return std::make_shared<const Plan>(std::move(plan));
}

Signature make_signature(const dsl::Definition& definition, const Case& group, std::string_view data) {
  Wording wording{.before = title_of(definition), .salt = definition.fingerprint};
  for (const auto& [name, value] : group.parameters) wording.before += fmt::format(" {}={}", name, value);
  const std::size_t gap = data.find('{');
  if (!data.empty()) wording.before += fmt::format(", {}", data.substr(0, gap));
  if (gap != std::string_view::npos) {
    wording.gap = data.substr(gap).starts_with("{rows}") ? Wording::Gap::rows : Wording::Gap::amount;
    wording.after = data.substr(data.find('}') + 1);
  }
  if (dsl::traits(definition.kind).rooted) wording.after += fmt::format(", root {}", group.root);
  // Each rank of a machine asks hwloc by itself, and their environments can make the answers differ.
  if (definition.reads_levels)
    wording.after += fmt::format(", machine {:08x}", static_cast<std::uint32_t>(hash_of(group.levels)));
  // Two ranks may have different files of the same name.
  wording.after += fmt::format(", source {:08x}", static_cast<std::uint32_t>(definition.fingerprint));
  return {&intern(std::move(wording))};
}

}  // namespace tutti::compiler
