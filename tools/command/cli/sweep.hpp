// What `check` and `compile` share: choosing the cases on the command line, and proving them.
#pragma once

#include "compiler/verify/verify.hpp"
#include "tools/command/cli/command.hpp"
#include "tools/command/cli/placement_options.hpp"

namespace tutti::cli {

/// `--ranks`, `--set` and the placement.
class SweepOptions {
 public:
  void declare(ArgumentList& arguments);
  [[nodiscard]] compiler::Sweep parse() const;

 private:
  std::string ranks_;
  std::vector<std::string> settings_;
  PlacementOptions placement_;
};

/// Throws `UsageError` for a parameter that none of the schedules has.
void refuse_unknown_parameters(const compiler::Parameters& parameters,
                               const std::vector<dsl::Definition>& definitions,
                               std::string_view option = "--set");

/// Those of the parameters that the schedule has.
compiler::Parameters own_parameters(const dsl::Definition& definition, compiler::Parameters parameters);

/// Verifies with those of the parameters that the schedule has, and shows its progress on a terminal. Adds
/// each case that it tries to `tried`.
compiler::Verdict prove(const dsl::Definition& definition, compiler::Sweep sweep,
                        std::vector<compiler::Case>* tried = nullptr);

/// For a verdict that has neither a failure nor a case.
std::string why_untried(const compiler::Verdict& verdict);

}  // namespace tutti::cli
