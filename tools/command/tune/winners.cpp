#include "tools/command/tune/winners.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/command/tune/candidates.hpp"

namespace tutti::tune {
namespace {

/// A challenger must be this much faster than the built-in choice, so that noise changes no rule.
constexpr double margin = 1.03;

api::Rules rules_from(const std::vector<Score>& winners, const std::vector<std::uint64_t>& lengths,
                      const api::Condition& group) {
  api::Rules rules;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    api::Rule winner = winners[i].candidate;
    if (!rules.empty() && rules.back().recipe.identity() == winner.recipe.identity()) continue;
    winner.condition = group;
    if (!rules.empty()) {
      const auto border = static_cast<std::uint64_t>(
          std::sqrt(static_cast<double>(lengths[i - 1]) * static_cast<double>(lengths[i])));
      rules.back().condition.bytes.most = std::max(border, lengths[i - 1]);
      winner.condition.bytes.least = rules.back().condition.bytes.most + 1;
    }
    rules.push_back(std::move(winner));
  }
  return rules;
}

}  // namespace

std::size_t Winners::add(std::uint64_t bytes, const std::vector<Score>& scores, std::size_t incumbent) {
  std::size_t best = incumbent;
  std::size_t best_for_floats = incumbent;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const Score& score = scores[i];
    if (score.speedup < margin) continue;
    if (score.speedup > scores[best].speedup) best = i;
    if (score.speedup > scores[best_for_floats].speedup && score.serves_floats) best_for_floats = i;
  }
  lengths_.push_back(bytes);
  overall_.push_back(scores[best]);
  for_floats_.push_back(scores[best_for_floats]);
  return best;
}

std::string Winners::note_on_floats() const {
  if (overall_.back().serves_floats) return {};
  return fmt::format("# {} is not uniform, so floating-point calls get {}, at {:.2f}\n",
                     name_of(*algorithm_of(overall_.back().candidate)),
                     name_of(*algorithm_of(for_floats_.back().candidate)), for_floats_.back().speedup);
}

api::Rules Winners::rules(const api::Condition& group) const {
  api::Rules rules = rules_from(overall_, lengths_, group);
  if (std::ranges::all_of(overall_, &Score::serves_floats)) return rules;
  // A floating-point call passes over a rule whose schedule is not uniform, and so comes to these.
  for (api::Rule& rule : rules_from(for_floats_, lengths_, group)) rules.push_back(std::move(rule));
  return rules;
}

}  // namespace tutti::tune
