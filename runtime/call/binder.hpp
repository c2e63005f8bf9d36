// Finds or makes the binding for a call that is not one of a communicator's recent ones.
//
// A call that has not come often gets a spare binding, which is bound to its lengths by arithmetic alone and
// serves another call next. A call that keeps coming gets a binding that is kept, and may earn compiled code.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/call/binding.hpp"
#include "runtime/call/job.hpp"

namespace tutti::api {

class Binder {
 public:
  struct Found {
    std::shared_ptr<Binding> binding;
    bool is_kept;
  };

  /// The job and the group must outlive it.
  Binder(Job& job, runtime::Group& group, const Forced& named);

  /// With `keep`, the binding is kept however seldom the call has come. `last` is the binding that the
  /// communicator holds only to report on it. A failure that may be this rank's alone fails the group.
  Found bind(const Call& call, bool keep, const Binding* last);

  /// Tries to make `last` the binding of an alltoallv that differs from its own call only in the rows. It
  /// declines a call that has come before, which `bind` may keep.
  bool move_rows(const Call& call, const std::shared_ptr<Binding>& last);

  /// For the allgather with which the ranks agree on a split. The application's choice of schedules does not
  /// touch it, and it matches no other call.
  compiler::Program& split_program(const Call& call, std::uint64_t subgroup);

  /// With null, the kind is left to the selector.
  void use(dsl::Kind kind, SharedAlgorithm algorithm);
  [[nodiscard]] const Forced& named() const { return named_; }

  /// The JIT leaves such an algorithm alone, so that the application never loads LLVM for it.
  [[nodiscard]] bool is_aot(const Algorithm& algorithm) const;

  /// For a failure that may be this rank's alone, while the others go on with the call.
  [[noreturn]] void fail_with_current_exception();

 private:
  /// A recipe, and its spare bindings. There is more than one only if calls were in flight together.
  struct Spares {
    std::shared_ptr<const CallRecipe> recipe;
    std::vector<std::shared_ptr<Binding>> bindings;
  };

  Found find_or_make(const Call& call, bool keep, const Binding* last);
  Spares& spares_for(const CallShape& shape, compiler::Overlap overlap);
  std::shared_ptr<const CallRecipe> recipe_for(const CallShape& shape, const Query& query,
                                               compiler::Overlap overlap);
  void bind_lengths(Binding& binding, const Call& call);
  void install_aot(const Algorithm& algorithm, compiler::Program& program) const;
  bool keeps_coming(std::uint64_t hash);

  Job& job_;
  runtime::Group& group_;
  std::shared_ptr<Recipes> recipes_;
  std::unique_ptr<GroupOffloading> offload_;  ///< Null unless the settings ask for offload.
  Forced named_;
  Generations<Binding> kept_;
  Generations<std::vector<Spares>> spares_;  ///< By the shape of their calls.
  std::unique_ptr<compiler::Program> split_program_;
  /// The calls that came lately: the high bits of each one's hash, and in the low bits how often it came.
  std::array<std::uint32_t, 64> sightings_{};
  /// The spare binding that the latest call of `bind` gave to an alltoallv that is not in place, if any.
  const Binding* last_alltoallv_ = nullptr;
  std::size_t last_element_bytes_ = 0;
  std::uint64_t last_rows_hash_ = 0;
  bool rows_keep_coming_ = false;  ///< `move_rows` has just declined a call for that.
  /// These three describe the call that is being bound. They are members so that their memory is used again.
  Arguments arguments_;
  compiler::Layout layout_;
  compiler::Signature signature_;
};

}  // namespace tutti::api
