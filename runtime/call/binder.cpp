#include "runtime/call/binder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "compiler/verify/fault.hpp"
#include "runtime/aot/aot.hpp"
#include "runtime/call/plain_rows.hpp"

namespace tutti::api {
namespace {

/// A generation holds up to 512 programs, and fewer if they are long.
constexpr std::size_t binding_overhead = 128;
constexpr std::size_t operations_per_generation = 512 * binding_overhead;

/// For each shape of call, and for each of its recipes.
constexpr std::size_t most_recipes = 16;
constexpr std::size_t most_spares = 16;

/// Counts that come at random hardly ever come so often before another call takes their place in the table.
constexpr std::uint32_t sightings_to_keep = 4;
constexpr std::uint32_t sightings_mask = 7;

std::size_t weight_of(const CallRecipe& recipe) { return recipe.plan->operations.size() + binding_overhead; }

/// Whoever compiles a schedule ahead of time wants no compiling in a call, the first included. So its plans
/// for root 0 go to the process's cache now, if `tutti compile` has proved that they can be made.
void plan_ahead(const Algorithm& algorithm, const Placement& placement, int rank) {
  const tutti_compiled& code = *algorithm.compiled;
  if (!is_proved_ahead(algorithm, placement)) return;
  const dsl::KindTraits& traits = dsl::traits(algorithm.definition.kind);
  const bool has_rows = traits.input == dsl::Rows::per_rank || traits.output == dsl::Rows::per_rank;
  for (const bool uneven : {false, true}) {
    if (uneven && !(has_rows && code.uneven)) break;
    plan_of(algorithm, placement, 0, rank, {compiler::Overlap::none, uneven});
    for (const compiler::Overlap overlap :
         compiler::allowed_overlaps(algorithm.definition.kind, rank, 0, uneven))
      plan_of(algorithm, placement, 0, rank, {overlap, uneven});
  }
}

}  // namespace

Binder::Binder(Job& job, runtime::Group& group, const Forced& named)
    : job_(job),
      group_(group),
      recipes_(job.recipes_for(group.members())),
      offload_(job.offloading().for_group(group, recipes_->placement())),
      named_(named),
      kept_(operations_per_generation),
      spares_(operations_per_generation),
      arguments_(group.rank(), group.size()) {}

Binder::Found Binder::bind(const Call& call, bool keep, const Binding* last) try {
  last_alltoallv_ = nullptr;
  return find_or_make(call, std::exchange(rows_keep_coming_, false) || keep, last);
} catch (const std::bad_alloc&) {
  fail_with_current_exception();
} catch (const Error& error) {
  if (error.cause() == Cause::resource) group_.abort(error);
  throw;
}

Binder::Found Binder::find_or_make(const Call& call, bool keep, const Binding* last) {
  arguments_.read(call);
  const Arguments::Placing placing = arguments_.placing();
  const CallShape shape(call, placing.overlap);
  const std::uint64_t hash = CallKey::hash(call, arguments_, shape);
  if (std::shared_ptr<Binding> kept = kept_.find(hash);
      kept && kept->overlap == placing.overlap && kept->key.matches(call, shape.head)) {
    kept->addresses = placing.alike;
    return {std::move(kept), true};
  }

  Spares& spares = spares_for(shape, placing.overlap);
  // A request holds the binding of its call, which must then stay as it is.
  auto spare = std::ranges::find_if(spares.bindings, [&](const std::shared_ptr<Binding>& binding) {
    return binding.use_count() == (binding.get() == last ? 2 : 1);
  });
  if (spare == spares.bindings.end()) {
    if (spares.bindings.size() == most_spares) spares.bindings.pop_back();
    spare = spares.bindings.insert(spares.bindings.end(), std::make_shared<Binding>());
    (*spare)->overlap = placing.overlap;
  }
  // The request may have been dropped on another thread.
  std::atomic_thread_fence(std::memory_order_acquire);
  Binding& binding = **spare;
  if (binding.recipe != spares.recipe) binding.recipe = spares.recipe;
  const bool repeats = std::exchange(binding.hash, hash) == hash && binding.program;
  if (!repeats || is_uneven(call) || !binding.key.matches(call, shape.head)) bind_lengths(binding, call);
  if (offload_) offload_->decide(binding, call, arguments_);
  if (!keep && !repeats && !keeps_coming(hash)) {
    if (layout_.skips_idle_peers && placing.overlap == compiler::Overlap::none && !offload_) {
      last_alltoallv_ = &binding;
      last_element_bytes_ = arguments_.bytes_per_element();
    }
    return {*spare, false};
  }

  Found found{std::move(*spare), true};
  spares.bindings.erase(spare);
  binding.key.assign(call, arguments_);
  binding.addresses = placing.alike;
  binding.uses = repeats ? 1 : 0;
  binding.counted_since = group_.calls_started();
  kept_.add(hash, found.binding, weight_of(*binding.recipe));
  return found;
}

bool Binder::move_rows(const Call& call, const std::shared_ptr<Binding>& last) {
  // Besides the communicator, only its list of spares holds a binding that no request needs any more.
  if (last.get() != last_alltoallv_ || last.use_count() != 2) return false;
  std::atomic_thread_fence(std::memory_order_acquire);
  const CallShape& shape = last->recipe->shape;
  if (head_of(call) != shape.head || call.element_bytes != shape.element_bytes || call.output_rows == nullptr)
    return false;
  const std::optional<std::uint64_t> hash =
      hash_of_plain_rows(call, last_element_bytes_, group_.rank(), group_.size());
  if (!hash) return false;
  rows_keep_coming_ = std::exchange(last_rows_hash_, *hash) == *hash || keeps_coming(*hash);
  last->hash = 0;
  return !rows_keep_coming_ &&
         last->program->move_rows({call.input_rows->counts.data(), call.input_rows->offsets.data()},
                                  {call.output_rows->counts.data(), call.output_rows->offsets.data()},
                                  last_element_bytes_);
}

bool Binder::keeps_coming(std::uint64_t hash) {
  std::uint32_t& entry = sightings_[hash % sightings_.size()];
  const auto mark = static_cast<std::uint32_t>(hash >> 32) & ~sightings_mask;
  entry = (entry & ~sightings_mask) == mark ? entry + 1 : mark + 1;
  if ((entry & sightings_mask) < sightings_to_keep) return false;
  entry = 0;
  return true;
}

Binder::Spares& Binder::spares_for(const CallShape& shape, compiler::Overlap overlap) {
  const Query query = arguments_.query();
  std::shared_ptr<std::vector<Spares>> known = spares_.find(shape.hash());
  if (known) {
    for (Spares& spares : *known) {
      if (spares.recipe->shape == shape && spares.recipe->serves(query.bytes)) return spares;
    }
  }
  std::shared_ptr<const CallRecipe> recipe = recipe_for(shape, query, overlap);
  if (!known) spares_.add(shape.hash(), known = std::make_shared<std::vector<Spares>>(), weight_of(*recipe));
  // A rule whose parameters read the length gives the same plan for many short ranges of it.
  for (Spares& spares : *known) {
    if (spares.recipe->shape != shape || spares.recipe->plan != recipe->plan) continue;
    spares.recipe = std::move(recipe);
    return spares;
  }
  if (known->size() == most_recipes) known->erase(known->begin());
  return known->emplace_back(Spares{std::move(recipe)});
}

std::shared_ptr<const CallRecipe> Binder::recipe_for(const CallShape& shape, const Query& query,
                                                     compiler::Overlap overlap) {
  const SharedAlgorithm& named = named_[static_cast<std::size_t>(query.kind)];
  std::shared_ptr<const CallRecipe> recipe = recipes_->find(shape, query, named);
  if (recipe) return recipe;
  Choice choice = recipes_->choose(query, named);
  if (!choice.proof->complete && group_.rank() == 0) {
    const std::string warning = fmt::format("{}: {}", choice.algorithm->name, choice.proof->note);
    group_.endpoint()->warn_once(warning, warning);
  }
  try {
    recipe = recipes_->make(shape, query, std::move(choice), overlap, arguments_.wording());
  } catch (...) {
    // A fault that the proof did not reach may lie in this rank's part alone.
    fail_with_current_exception();
  }
  recipes_->keep(recipe, query, named);
  return recipe;
}

void Binder::bind_lengths(Binding& binding, const Call& call) try {
  const CallRecipe& recipe = *binding.recipe;
  arguments_.lay_out(layout_, recipe.plan->scratch_blocks != 0);
  signature_.wording = recipe.wording;
  arguments_.put_lengths(signature_);
  if (binding.program) {
    if (call.user.kernel != nullptr) binding.program->set_reducer({call.user.kernel, call.user.context});
    binding.program->rebind(layout_, signature_);
  } else {
    binding.program =
        std::make_shared<compiler::Program>(recipe.plan, layout_, arguments_.reduction(), signature_);
    if (is_aot(*recipe.choice.algorithm)) install_aot(*recipe.choice.algorithm, *binding.program);
  }
  if (!is_uneven(call)) binding.key.assign(call, arguments_);
  binding.transports = {};
} catch (...) {
  fail_with_current_exception();
}

compiler::Program& Binder::split_program(const Call& call, std::uint64_t subgroup) try {
  arguments_.read(call);
  arguments_.lay_out(layout_);
  if (split_program_) {
    split_program_->rebind(layout_, {split_program_->signature().wording, subgroup});
    return *split_program_;
  }
  const Query query = arguments_.query();
  const std::shared_ptr<const CallRecipe> recipe = recipes_->make(
      CallShape(call, compiler::Overlap::none), query, Selector().select(query, recipes_->placement()),
      compiler::Overlap::none, "for a split into subgroup {}");
  split_program_ = std::make_unique<compiler::Program>(recipe->plan, layout_, arguments_.reduction(),
                                                       compiler::Signature{recipe->wording, subgroup});
  return *split_program_;
} catch (...) {
  fail_with_current_exception();
}

bool Binder::is_aot(const Algorithm& algorithm) const {
  return algorithm.compiled != nullptr && fits_library(*algorithm.compiled) && job_.engines().allows_aot();
}

void Binder::install_aot(const Algorithm& algorithm, compiler::Program& program) const {
  const tutti_compiled& code = *algorithm.compiled;
  const auto warn = [&](const std::string& why) {
    const std::string warning = fmt::format("{} {}; those calls run on the interpreter", algorithm.name, why);
    group_.endpoint()->warn_once(warning, warning);
  };
  if (lists_size(code, group_.size())) {
    if (!install_compiled(code, program))
      warn("was not compiled for this rank's part with these hosts and parameters");
  } else if (group_.rank() == 0) {
    warn(fmt::format("was compiled for {} ranks, not for {}",
                     compiler::as_ranges({code.sizes.begin(), code.sizes.end()}), group_.size()));
  }
}

void Binder::use(dsl::Kind kind, SharedAlgorithm algorithm) {
  if (algorithm && is_aot(*algorithm)) plan_ahead(*algorithm, recipes_->placement(), group_.rank());
  named_[static_cast<std::size_t>(kind)] = std::move(algorithm);
  last_alltoallv_ = nullptr;
  kept_.clear();
  spares_.clear();
}

void Binder::fail_with_current_exception() {
  try {
    rethrow_as_error();
  } catch (const Error& error) {
    group_.abort(error);
    throw;
  }
}

}  // namespace tutti::api
