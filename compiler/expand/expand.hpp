// Evaluates a definition for one rank of one group.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "compiler/expand/placement.hpp"
#include "compiler/ir/schedule.hpp"
#include "dsl/load.hpp"

namespace tutti::compiler {

/// Overrides of a schedule's parameters: each a constant expression of the language, such as "4" or "[1, 2]".
using Parameters = std::map<std::string, std::string>;

/// Everything but the rank that an expansion depends on.
struct Case {
  int size = 1;
  int root = 0;
  std::vector<int> hosts;  ///< Each rank's host, under any numbering. Empty: all on one host.
  Parameters parameters;
  Levels levels;
};

/// A false `require`: the schedule is not for this group.
struct Refusal {
  const dsl::Location* where = nullptr;
  std::string message;
};

/// What evaluating one rank may take. Beyond any of them it ends with `error[limit]`.
struct Limits {
  std::int64_t steps = 400'000'000;  ///< An instruction is one, and so is each element that it works through.
  std::int64_t bytes = std::int64_t{1} << 30U;  ///< Of lists, views and transfers.
};

/// Expands any ranks of one case, doing the work that they share once. For one thread at a time.
class Expander {
 public:
  /// Throws `std::invalid_argument` for an unknown or malformed parameter, or a case that makes no sense.
  Expander(const dsl::Definition& definition, const Case& group, const Limits& limits = {});
  ~Expander();
  Expander(const Expander&) = delete;
  Expander& operator=(const Expander&) = delete;

  /// Throws `dsl::Error` for a fault that one rank shows alone: `type`, `range`, `assert`, `limit`, and a
  /// `mismatch` between the two views of a local transfer.
  std::variant<Schedule, Refusal> expand(int rank);

  /// By the last expansion, counted as in `Limits::steps`.
  [[nodiscard]] std::int64_t steps_taken() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tutti::compiler
