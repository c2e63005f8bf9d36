// Selection: which algorithm runs a call.
#pragma once

#include <array>

#include "runtime/base/settings.hpp"
#include "runtime/select/rules.hpp"

namespace tutti::api {

struct Choice {
  SharedAlgorithm algorithm;
  std::shared_ptr<const Proof> proof;
  std::string_view reason;               ///< Interned.
  std::vector<std::string> passed_over;  ///< Why each rule that matched earlier could not serve.
  Bounds same_for;  ///< Row lengths that get this same choice, if nothing else about the call changes.
};

/// The algorithm that is in charge of each kind, if any.
using Forced = std::array<SharedAlgorithm, dsl::kind_traits.size()>;

/// Immutable, so threads may share it.
class Selector {
 public:
  /// The built-in rules alone.
  Selector() = default;
  /// Loads what TUTTI_SCHEDULE and TUTTI_RULES name.
  explicit Selector(const runtime::Settings& settings);

  /// Asks `named`, TUTTI_SCHEDULE, TUTTI_RULES and the built-in rules, in this order. Throws, alike on all
  /// ranks, if a schedule has a fault or one that is forced can't serve the call.
  [[nodiscard]] Choice select(const Query& query, const Placement& placement,
                              const SharedAlgorithm& named = {}) const;

  /// Lines that are equal on ranks that select alike.
  [[nodiscard]] std::string agreement() const;

 private:
  Forced forced_;
  Rules rules_;
};

}  // namespace tutti::api
