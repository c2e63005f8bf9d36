// Rules, which say what schedule runs a call, and the TOML files that hold them.
#pragma once

#include <limits>

#include "runtime/select/knowledge.hpp"
#include "runtime/select/recipe.hpp"

namespace tutti::api {

inline constexpr int rules_format = 1;

/// What all ranks know of a call. Selection may depend on nothing else.
struct Query {
  dsl::Kind kind = dsl::Kind::barrier;
  int root = 0;
  /// Of one row; the mean of uneven rows, or nothing if no rank knows them all.
  std::optional<std::uint64_t> bytes;
  compiler::Properties needs;
};

/// Both ends count.
struct Bounds {
  static constexpr std::uint64_t unbounded = std::numeric_limits<std::int64_t>::max();
  std::uint64_t least = 0;
  std::uint64_t most = unbounded;

  [[nodiscard]] bool contain(std::uint64_t value) const { return least <= value && value <= most; }
  bool operator==(const Bounds&) const = default;
};

/// What rules ask of a group.
struct GroupFacts {
  std::uint64_t size = 1;
  std::uint64_t hosts = 1;
  std::uint64_t ranks_per_host = 1;  ///< On the host that has the most.
  bool crowded = false;

  explicit GroupFacts(const Placement& placement);
};

/// Whatever is left out matches everything.
struct Condition {
  Bounds bytes;
  Bounds size;
  Bounds hosts;
  Bounds ranks_per_host;
  std::optional<bool> power_of_two;
  std::optional<bool> one_host;
  std::optional<bool> crowded;
  std::optional<bool> uneven;

  /// In everything but the bytes.
  [[nodiscard]] bool matches(const GroupFacts& group, bool is_uneven) const;
  bool operator==(const Condition&) const = default;
};

struct Rule {
  Condition condition;
  std::string schedule;  ///< As the file names it: a built-in, PATH or PATH:NAME.
  Recipe recipe;
  std::string_view origin;  ///< Such as "the rule at tuned.toml:12", interned.
};

/// The first that matches and can serve the call wins.
using Rules = std::vector<Rule>;

/// When a rule's schedule is loaded and its parameters are checked. Only built-ins can wait.
enum class Loading : std::uint8_t { at_once, when_needed };

/// These throw `Error`, with the file and line.
Rules parse_rules(dsl::Source source, const std::string& folder, Loading loading = Loading::at_once);
Rules load_rules(const std::string& path);

/// They serve every call. Their schedules are loaded as they come to be needed.
const Rules& built_in_rules();
/// For a group that spans hosts, these come before those.
const Rules& built_in_host_rules();

/// A rules file. Each line of `comment` becomes a comment at its top.
std::string to_toml(const Rules& rules, std::string_view comment = {});

/// Equal for rules that select alike, wherever their files lie.
std::uint64_t identity_of(const Rules& rules);

}  // namespace tutti::api
