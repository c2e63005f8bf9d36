// Proves that a schedule finishes with the right result, by running all its ranks on symbolic data.
// Every function here may be called from many threads at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/expand/expand.hpp"
#include "dsl/diagnostic.hpp"

namespace tutti::compiler {

/// Each is true if it held in every case tried. One that doesn't apply to the kind is false.
struct Properties {
  bool ordered = false;  ///< Reducing kinds: operands stand in rank order.
  bool uniform = false;  ///< allreduce: all ranks group the operands alike, up to swapping two sides.
  bool uneven = false;   ///< Kinds with a row per rank: right also when each row has its own length.
};

/// Which of the properties a kind can have.
Properties applicable_properties(dsl::Kind kind);

/// A message that can't meet its other half.
struct Wait {
  int rank = 0;
  std::uint32_t step = 0;    ///< As `Transfer::step`, in the rank's schedule as expanded.
  std::size_t transfer = 0;  ///< Its place in that schedule's `transfers`.
  Action action = Action::send;
  int peer = 0;
  dsl::Remark remark;
};

/// A block of one rank's input (bcast: of the root's output), and how often a result counts it.
struct Contribution {
  static constexpr std::int64_t max_times = std::int64_t{1} << 62;

  int rank = 0;
  std::int64_t block = 0;
  std::int64_t times = 0;  ///< Saturates at `max_times`.
};

struct WrongResult {
  int rank = 0;
  /// Of `output`. Empty in kinds without data, where `missing` lists the ranks never heard from.
  std::optional<std::int64_t> block;
  std::vector<Contribution> missing;
  std::vector<Contribution> doubled;
  std::vector<Contribution> foreign;
};

/// It owns all its text, so it outlives the definition.
struct Failure {
  dsl::Diagnostic diagnostic;  ///< Its message names the size, root, placement and ranks.
  Case group;
  std::vector<int> ranks;   ///< Those involved, the one that the diagnostic is about first.
  std::vector<Wait> waits;  ///< deadlock: the cycle, in order. unmatched, mismatch: the messages at fault.
  std::optional<WrongResult> wrong;
  bool compiler_bug = false;  ///< The schedule is sound as written, and the compiler broke it.
};

struct Verdict {
  std::optional<Failure> failure;
  Properties properties;                        ///< All false unless `sound()`.
  std::int64_t cases = 0;                       ///< How many were proved.
  std::vector<int> sizes;                       ///< At which some case was proved, ascending.
  std::vector<int> refused_sizes;               ///< At which a `require` refused every case.
  std::optional<dsl::Remark> refusal;           ///< The first false `require` met.
  std::vector<std::string> placements;          ///< The names of those in which some case was proved.
  std::vector<std::string> refused_placements;  ///< And of those in which a `require` refused every case.
  bool complete = true;                         ///< False if `verify_group` had to settle for smaller sizes.
  std::string note;                             ///< What was covered, as a phrase: "verified at sizes 1..33".

  /// Trying nothing proves nothing.
  [[nodiscard]] bool sound() const { return !failure && cases > 0; }
};

/// Unless told otherwise, `tutti check` tries the sizes from 1 to this.
inline constexpr int largest_default_size = 33;

/// Sizes by roots by placements.
struct Sweep {
  std::vector<int> sizes;
  std::optional<int> root;  ///< Default: every root. Sizes that lack this rank are left out.
  std::vector<int> hosts;   ///< With `levels`, one placement. Default: those of `standard_placements`.
  Parameters parameters;
  Levels levels;
  std::optional<RegularMachine> machine;  ///< In place of `hosts` and `levels`, a placement for any size.
};

/// Called before each case of a sweep, with how many of its sizes are done.
using SweepObserver = std::function<void(const Case& next, std::int64_t done, std::int64_t total)>;

/// Checks one case as written, and as optimized and lowered for every target. A size that would need over 2
/// GiB or about five minutes fails with `limit`. Like the functions below, throws `std::invalid_argument` as
/// `Expander` does.
Verdict verify(const dsl::Definition& definition, const Case& group);

/// Checks the sizes in ascending order, and stops at the first that fails.
Verdict verify(const dsl::Definition& definition, const Sweep& sweep, const SweepObserver& observer = {});

/// False if some small group, in a standard placement, shows that the schedule can't take uneven rows. It
/// takes a tenth of a second at most, and passes over cases that have a fault.
bool is_uneven_in_standard_placements(const dsl::Definition& definition, const Parameters& parameters);

enum class Roots : std::uint8_t { given, all };

/// In units of work, which are counted and not timed, so that all ranks reach the same verdict. About a
/// second.
inline constexpr std::int64_t default_budget = 100'000'000;

/// Checks a real group if that fits the budget. Otherwise checks the smaller sizes that fit it, and says so
/// in `complete` and `note`. If a `require` refuses the real group, the verdict has that refusal and no
/// cases.
Verdict verify_group(const dsl::Definition& definition, const Case& group, Roots roots = Roots::given,
                     std::int64_t budget = default_budget);

}  // namespace tutti::compiler
