#include "runtime/call/recipes.hpp"

#include <bit>
#include <utility>

#include "compiler/base/hash.hpp"
#include "compiler/pipeline.hpp"

namespace tutti::api {
namespace {

/// A generation holds up to 512 recipes, and fewer if their plans are long.
constexpr std::size_t recipe_overhead = 64;
constexpr std::size_t recipe_operations_per_generation = 512 * recipe_overhead;

/// Rules mostly change at powers of two, so one recipe is kept for each range between two of those.
std::uint64_t recipe_key(const CallShape& shape, const Query& query, const SharedAlgorithm& named) {
  return compiler::Hash{}
      .add(shape.hash())
      .add(std::bit_width(query.bytes.value_or(0) - 1))
      .add(reinterpret_cast<std::uintptr_t>(named.get()))
      .value();
}

}  // namespace

CallShape::CallShape(const Call& call, compiler::Overlap overlap)
    : head(head_of(call)), element_bytes(call.element_bytes), flags(static_cast<std::uint64_t>(overlap)) {
  for (const bool flag :
       {is_uneven(call), call.user.kernel != nullptr, call.user.commutative, call.user.exact})
    flags = flags << 1 | (flag ? 1 : 0);
}

std::uint64_t CallShape::hash() const {
  return compiler::Hash{}.add(head ^ std::rotl<std::uint64_t>(element_bytes, 44) ^ flags << 24).value();
}

Recipes::Recipes(const Selector& selector, const runtime::Members& members)
    : selector_(selector),
      contacts_(members.contacts),
      rank_(members.rank),
      placement_(placement_of(members)),
      recipes_(recipe_operations_per_generation) {}

std::uint64_t Recipes::key_of(const runtime::Members& members) {
  compiler::Hash key;
  key.add(reinterpret_cast<std::uintptr_t>(members.contacts.get())).add(members.size());
  // A duplicate lists the places that its original leaves unsaid.
  for (int rank = 0; rank < std::ssize(members.places); ++rank) {
    if (members.places[rank] != rank) key.add(rank).add(members.places[rank]);
  }
  return key.value();
}

std::shared_ptr<const CallRecipe> Recipes::find(const CallShape& shape, const Query& query,
                                                const SharedAlgorithm& named) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const CallRecipe> recipe = recipes_.find(recipe_key(shape, query, named));
  return recipe && recipe->shape == shape && recipe->serves(query.bytes) ? recipe : nullptr;
}

std::shared_ptr<const CallRecipe> Recipes::make(const CallShape& shape, const Query& query, Choice choice,
                                                compiler::Overlap overlap, std::string_view data) const {
  const Algorithm& algorithm = *choice.algorithm;
  auto plan = plan_of(algorithm, placement_, query.root, rank_, {overlap, query.needs.uneven});
  const compiler::Signature signature =
      compiler::make_signature(algorithm.definition, case_of(algorithm, placement_, query.root), data);
  return std::make_shared<const CallRecipe>(
      CallRecipe{shape, std::move(choice), std::move(plan), signature.wording});
}

void Recipes::keep(std::shared_ptr<const CallRecipe> recipe, const Query& query,
                   const SharedAlgorithm& named) {
  const std::uint64_t key = recipe_key(recipe->shape, query, named);
  const std::size_t weight = recipe->plan->operations.size() + recipe_overhead;
  const std::lock_guard lock(mutex_);
  if (!recipes_.find(key)) recipes_.add(key, std::move(recipe), weight);
}

}  // namespace tutti::api
