// Picks the winner at each length, whether the candidates were timed or modelled, and turns the winners into
// rules.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/select/rules.hpp"

namespace tutti::tune {

/// How a candidate did at one length.
struct Score {
  api::Rule candidate;
  double speedup = 1;         ///< Over the built-in choice.
  bool serves_floats = true;  ///< False for an allreduce that is not uniform.
};

class Winners {
 public:
  /// Returns the winner's place among the scores. `incumbent` is that of the built-in choice. Lengths ascend.
  std::size_t add(std::uint64_t bytes, const std::vector<Score>& scores, std::size_t incumbent);

  /// If the latest winner serves no floating-point call, a line that says what those get. Otherwise empty.
  [[nodiscard]] std::string note_on_floats() const;

  /// Rules for `group` that cover every length. Where the winner changes, the rules change halfway on a
  /// logarithmic scale.
  [[nodiscard]] api::Rules rules(const api::Condition& group) const;

 private:
  std::vector<std::uint64_t> lengths_;
  std::vector<Score> overall_;
  std::vector<Score> for_floats_;
};

}  // namespace tutti::tune
