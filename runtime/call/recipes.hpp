// Recipes: all that goes into a program and does not depend on the call's length. Communicators with the same
// members share them, so that neither a new count nor a new communicator selects, plans or formats anything.
#pragma once

#include <memory>
#include <mutex>

#include "runtime/call/arguments.hpp"
#include "runtime/group/members.hpp"
#include "runtime/select/generations.hpp"
#include "runtime/select/select.hpp"

namespace tutti::api {

/// What calls must have in common to share a recipe.
struct CallShape {
  CallShape(const Call& call, compiler::Overlap overlap);

  std::uint64_t head;
  std::size_t element_bytes;
  std::uint64_t flags;  ///< The overlap, whether rows are uneven, and the properties of a user's operator.

  bool operator==(const CallShape&) const = default;
  [[nodiscard]] std::uint64_t hash() const;
};

struct CallRecipe {
  CallShape shape;
  Choice choice;
  std::shared_ptr<const compiler::Plan> plan;
  const compiler::Wording* wording;

  /// For a call of its shape, with rows of this length.
  [[nodiscard]] bool serves(std::optional<std::uint64_t> bytes) const {
    return !bytes || choice.same_for.contain(*bytes);
  }
};

/// Those of one rank among certain members. Thread-safe.
class Recipes {
 public:
  /// The selector must outlive it.
  Recipes(const Selector& selector, const runtime::Members& members);

  /// Equal for groups that may share recipes.
  static std::uint64_t key_of(const runtime::Members& members);

  /// Null if no communicator has made it yet. `named` is the algorithm that the application chose, if any.
  std::shared_ptr<const CallRecipe> find(const CallShape& shape, const Query& query,
                                         const SharedAlgorithm& named);

  /// Throws, alike on all ranks, if no algorithm can serve the call.
  [[nodiscard]] Choice choose(const Query& query, const SharedAlgorithm& named) const {
    return selector_.select(query, placement_, named);
  }

  /// May throw on this rank alone. Ranks' calls match only if all give the same words for their `data`.
  [[nodiscard]] std::shared_ptr<const CallRecipe> make(const CallShape& shape, const Query& query,
                                                       Choice choice, compiler::Overlap overlap,
                                                       std::string_view data) const;
  void keep(std::shared_ptr<const CallRecipe> recipe, const Query& query, const SharedAlgorithm& named);

  [[nodiscard]] const Placement& placement() const { return placement_; }

 private:
  const Selector& selector_;
  /// Keeps the table alive whose address is part of the key.
  std::shared_ptr<const std::vector<runtime::Contact>> contacts_;
  int rank_;
  Placement placement_;
  std::mutex mutex_;
  Generations<const CallRecipe> recipes_;
};

}  // namespace tutti::api
