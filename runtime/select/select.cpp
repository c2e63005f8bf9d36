#include "runtime/select/select.hpp"

#include <fmt/format.h>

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

Choice force(const SharedAlgorithm& algorithm, std::string_view reason, const Query& query,
             const Placement& placement) {
  std::shared_ptr<const Proof> proof = proof_of(*algorithm, placement, query.root);
  if (const std::optional<std::string> why = obstacle(*proof, query)) {
    throw Error(Cause::schedule,
                fmt::format("{}, {}, does not apply to this call on {} rank{}: {}", algorithm->name, reason,
                            placement.size, placement.size == 1 ? "" : "s", *why));
  }
  return {algorithm, std::move(proof), intern(reason)};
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
  // Reading these takes milliseconds, which belong to the job's start and not to its first call.
  built_in_rules();
}

Choice Selector::select(const Query& query, const Placement& placement, const SharedAlgorithm& named) const {
  if (named) return force(named, "named by the application", query, placement);
  if (const SharedAlgorithm& forced = forced_[static_cast<std::size_t>(query.kind)])
    return force(forced, "named by TUTTI_SCHEDULE", query, placement);

  std::vector<std::string> passed_over;
  for (const Rules* rules : {&rules_, &built_in_rules()}) {
    for (const Rule& rule : *rules) {
      if (rule.algorithm->definition.kind != query.kind || !rule.condition.matches(query, placement))
        continue;
      std::shared_ptr<const Proof> proof = proof_of(*rule.algorithm, placement, query.root);
      const std::optional<std::string> why = obstacle(*proof, query);
      if (!why) return {rule.algorithm, std::move(proof), rule.origin, std::move(passed_over)};
      passed_over.push_back(fmt::format("{}, from {}: {}", rule.algorithm->name, rule.origin, *why));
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
