#include "runtime/select/knowledge.hpp"
#include "runtime/aot/aot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <tutti/error.hpp>

#include "compiler/base/hash.hpp"
#include "compiler/base/process_mutex.hpp"
#include "compiler/catalog/catalog.hpp"
#include "compiler/expand/levels_hash.hpp"
#include "compiler/pipeline.hpp"
#include "runtime/select/generations.hpp"
#include "runtime/select/proved_built_ins.hpp"
#include "runtime/topology/place_table.hpp"

namespace tutti::api {
namespace {

constexpr std::size_t proofs_per_generation = 4096;
constexpr std::size_t operations_per_generation = std::size_t{1} << 17;
/// What an empty plan weighs, in operations.
constexpr std::size_t plan_overhead = 32;

compiler::ProcessMutex caches_mutex;

/// Threads that miss at once each make the value, which is better than all waiting for a slow one.
template <class Value>
class SharedCache {
 public:
  explicit SharedCache(std::size_t capacity) : values_(capacity) {}

  std::shared_ptr<const Value> get(std::uint64_t key, const auto& make, const auto& weigh) {
    std::unique_lock lock(caches_mutex);
    if (std::shared_ptr<const Value> known = values_.find(key)) return known;
    lock.unlock();
    std::shared_ptr<const Value> made = make();
    lock.lock();
    if (!values_.find(key)) values_.add(key, made, weigh(*made));
    return made;
  }

 private:
  Generations<const Value> values_;
};

compiler::Levels levels_for(const Algorithm& algorithm, const Placement& placement) {
  return algorithm.definition.reads_levels && placement.find_levels ? placement.find_levels()
                                                                    : compiler::Levels{};
}

compiler::Hash key_of(const Algorithm& algorithm, const Placement& placement, int root) {
  compiler::Hash key;
  key.add(algorithm.identity).add(algorithm.definition.where->source->name).add(root);
  key.add(placement_key(algorithm, placement));
  return key;
}

std::string refusal_text(const dsl::Remark& remark) {
  return fmt::format("{}:{}: {}", remark.file, remark.line, remark.message);
}

Proof look_up(const dsl::Definition& definition, const compiler::Case& group) {
  Proof proof{.properties = built_in_properties(definition),
              .note = intern("built in, and proved by the tests")};
  const auto first = compiler::Expander(definition, group).expand(0);
  if (const auto* refusal = std::get_if<compiler::Refusal>(&first))
    proof.refusal = refusal_text(dsl::remark_at(*refusal->where, refusal->message));
  return proof;
}

Proof verify(const dsl::Definition& definition, const compiler::Case& group) {
  const compiler::Verdict verdict = compiler::verify_group(definition, group);
  if (verdict.failure) throw Error(Cause::schedule, dsl::render(verdict.failure->diagnostic));
  if (verdict.complete && verdict.refusal) return {refusal_text(*verdict.refusal)};
  if (!verdict.sound())
    throw Error(Cause::schedule, fmt::format("{}: {}", catalog::full_name(definition), verdict.note));
  compiler::Properties properties = verdict.properties;
  // Otherwise a program could pass its uneven calls on one host, and first fail on a cluster.
  if (properties.uneven && definition.reads_hosts)
    properties.uneven = compiler::is_uneven_in_standard_placements(definition, group.parameters);
  return {std::nullopt, properties, verdict.complete, intern(verdict.note)};
}

}  // namespace

bool is_proved_ahead(const Algorithm& algorithm, const Placement& placement) {
  const tutti_compiled* code = algorithm.compiled;
  return code != nullptr && lists_size(*code, placement.size) && !algorithm.definition.reads_hosts &&
         algorithm.parameters == parameters_of(*code);
}

Placement placement_of(const runtime::Members& members) {
  return {members.size(), members.hosts(), members.crowded,
          [table = members.place_table, ranks = members.places] { return table->levels_of(ranks); }};
}

std::uint64_t placement_key(const Algorithm& algorithm, const Placement& placement) {
  compiler::Hash key;
  key.add(placement.size);
  if (algorithm.definition.reads_hosts) {
    for (const int host : placement.hosts) key.add(host);
  }
  return key.add(compiler::hash_of(levels_for(algorithm, placement))).value();
}

compiler::Case case_of(const Algorithm& algorithm, const Placement& placement, int root) {
  return {placement.size, root, algorithm.definition.reads_hosts ? placement.hosts : std::vector<int>{},
          algorithm.parameters, levels_for(algorithm, placement)};
}

compiler::Properties built_in_properties(const dsl::Definition& definition) {
  const auto all = proved_built_ins();
  const auto row = std::ranges::find(all, catalog::full_name(definition), &ProvedBuiltIn::name);
  return row == all.end() ? compiler::Properties{} : row->properties;
}

std::shared_ptr<const Proof> proof_of(const Algorithm& algorithm, const Placement& placement, int root) try {
  if (is_proved_ahead(algorithm, placement)) {
    const tutti_compiled& code = *algorithm.compiled;
    return std::make_shared<const Proof>(Proof{.properties = {code.ordered, code.uniform, code.uneven},
                                               .note = intern("verified when it was compiled")});
  }
  static auto& proofs = *new SharedCache<Proof>(proofs_per_generation);
  // No built-in's `require` reads the root.
  if (algorithm.built_in) root = 0;
  const auto make = [&] {
    const auto prove = algorithm.built_in ? look_up : verify;
    return std::make_shared<const Proof>(prove(algorithm.definition, case_of(algorithm, placement, root)));
  };
  return proofs.get(key_of(algorithm, placement, root).value(), make, [](const Proof&) { return 1U; });
} catch (...) {
  rethrow_as_error();
}

std::shared_ptr<const compiler::Plan> plan_of(const Algorithm& algorithm, const Placement& placement,
                                              int root, int rank, const compiler::Target& target) {
  static auto& plans = *new SharedCache<compiler::Plan>(operations_per_generation);
  const auto make = [&] {
    return compiler::make_plan(algorithm.definition, case_of(algorithm, placement, root), rank, target);
  };
  return plans.get(
      key_of(algorithm, placement, root).add(rank).add(target.overlap).add(target.uneven).value(), make,
      [](const compiler::Plan& plan) { return plan.operations.size() + plan_overhead; });
}

}  // namespace tutti::api
