#include "runtime/select/select.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <tutti/error.hpp>

namespace tutti::api {
namespace {

/// Why the algorithm can't serve the call.
std::optional<std::string> obstacle(const Proof& proof, const Query& query) {
  if (proof.refusal) return proof.refusal;
  if (query.needs.ordered && !proof.properties.ordered)
    return "it is not ordered, and the operator is not commutative";
  if (query.needs.uniform && !proof.properties.uniform)
    return "it is not uniform, so ranks could round the result differently";
  if (query.needs.uneven && !proof.properties.uneven) return "it can't take rows of uneven lengths";
  return std::nullopt;
}

/// `remedy` ends the error for a call that the algorithm can't serve.
Choice force(const SharedAlgorithm& algorithm, std::string_view reason, const Query& query,
             const Placement& placement, std::string_view remedy = {}) {
  std::shared_ptr<const Proof> proof = proof_of(*algorithm, placement, query.root);
  if (const std::optional<std::string> why = obstacle(*proof, query)) {
    throw Error(Cause::schedule,
                fmt::format("{}, {}, does not apply to this call on {} rank{}: {}{}", algorithm->name, reason,
                            placement.size, placement.size == 1 ? "" : "s", *why, remedy));
  }
  return {algorithm, std::move(proof), intern(reason)};
}

/// A setting holds for all of a job's groups, but whoever names a schedule doesn't mean a group of one.
bool is_exempt(const Algorithm& algorithm, const Query& query, const Placement& placement) {
  return placement.size == 1 && obstacle(*proof_of(algorithm, placement, query.root), query);
}

/// Where the ranks share no length, only a rule that doesn't depend on it can be used.
bool takes_length(const Rule& rule, std::optional<std::uint64_t> bytes) {
  if (bytes) return rule.condition.bytes.contain(*bytes);
  return rule.condition.bytes == Bounds{} && !rule.recipe.reads_bytes();
}

Bounds overlap(Bounds a, Bounds b) { return {std::max(a.least, b.least), std::min(a.most, b.most)}; }

/// The lengths that the rule treats as it does `bytes`. A built-in rule's parameters change only at powers of
/// two.
Bounds lengths_alike(const Rule& rule, bool is_built_in, std::uint64_t bytes) {
  const Bounds& taken = rule.condition.bytes;
  if (bytes < taken.least) return {.most = taken.least - 1};
  if (bytes > taken.most) return {.least = taken.most + 1};
  if (!rule.recipe.reads_bytes()) return taken;
  if (!is_built_in || bytes == 0) return {bytes, bytes};
  return overlap(taken, {std::bit_floor(bytes), 2 * std::bit_floor(bytes) - 1});
}

SharedAlgorithm algorithm_of(const Rule& rule, const Query& query, const Placement& placement) try {
  return rule.recipe.algorithm(query.bytes.value_or(0), placement.size);
} catch (...) {
  rethrow_as_error(fmt::format("{}: ", rule.origin));
}

}  // namespace

Selector::Selector(const runtime::Settings& settings) {
  try {
    for (const SharedAlgorithm& algorithm : algorithms_in_list(settings.text_of("TUTTI_SCHEDULE")))
      forced_[static_cast<std::size_t>(algorithm->definition.kind)] = algorithm;
  } catch (...) {
    rethrow_as_error("TUTTI_SCHEDULE: ");
  }
  if (const std::string& path = settings.text_of("TUTTI_RULES"); !path.empty()) rules_ = load_rules(path);
  // Reading these belongs to the job's start, and not to its first call.
  built_in_rules();
}

Choice Selector::select(const Query& query, const Placement& placement, const SharedAlgorithm& named) const {
  if (named) {
    Query lenient = query;
    if (named->ranks_may_round_apart) lenient.needs.uniform = false;
    return force(named, "named by the application", lenient, placement);
  }
  const SharedAlgorithm& forced = forced_[static_cast<std::size_t>(query.kind)];
  if (forced && !is_exempt(*forced, query, placement)) {
    return force(forced, "named by TUTTI_SCHEDULE", query, placement,
                 "; TUTTI_RULES can name it for only the calls that it serves");
  }

  const GroupFacts group(placement);
  std::vector<std::string> passed_over;
  Bounds same_for;
  const Rules none;
  for (const Rules* rules : {&rules_, group.hosts > 1 ? &built_in_host_rules() : &none, &built_in_rules()}) {
    for (const Rule& rule : *rules) {
      if (rule.recipe.kind() != query.kind || !rule.condition.matches(group, query.needs.uneven)) continue;
      if (query.bytes) same_for = overlap(same_for, lengths_alike(rule, rules != &rules_, *query.bytes));
      if (!takes_length(rule, query.bytes)) continue;
      const SharedAlgorithm algorithm = algorithm_of(rule, query, placement);
      std::shared_ptr<const Proof> proof = proof_of(*algorithm, placement, query.root);
      const std::optional<std::string> why = obstacle(*proof, query);
      if (!why) return {algorithm, std::move(proof), rule.origin, std::move(passed_over), same_for};
      passed_over.push_back(fmt::format("{}, from {}: {}", algorithm->name, rule.origin, *why));
    }
  }
  throw Error(Cause::schedule, fmt::format("no rule serves this {}", dsl::traits(query.kind).name));
}

std::string Selector::agreement() const {
  std::vector<std::string> forced;
  for (const SharedAlgorithm& algorithm : forced_) {
    if (algorithm)
      forced.push_back(fmt::format("{} (contents {:08x})", algorithm->name, algorithm->identity >> 32));
  }
  if (forced.empty()) forced.emplace_back("nothing");
  return fmt::format("{} in TUTTI_SCHEDULE\n{} rules (contents {:016x}) in TUTTI_RULES\n",
                     fmt::join(forced, ", "), rules_.size(), identity_of(rules_));
}

}  // namespace tutti::api
