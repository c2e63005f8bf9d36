#include "tools/command/tune/winners.hpp"

#include <algorithm>
#include <cmath>

namespace tutti::tune {

api::Rules rules_from_winners(const api::Rules& winners, const std::vector<std::uint64_t>& sizes,
                              const api::Condition& group) {
  api::Rules rules;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    api::Rule winner = winners[i];
    if (!rules.empty() && rules.back().recipe.identity() == winner.recipe.identity()) continue;
    winner.condition = group;
    if (!rules.empty()) {
      const auto border = static_cast<std::uint64_t>(
          std::sqrt(static_cast<double>(sizes[i - 1]) * static_cast<double>(sizes[i])));
      rules.back().condition.bytes.most = std::max(border, sizes[i - 1]);
      winner.condition.bytes.least = rules.back().condition.bytes.most + 1;
    }
    rules.push_back(std::move(winner));
  }
  return rules;
}

}  // namespace tutti::tune
