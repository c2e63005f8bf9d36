// The inside of a communicator: a group, and the programs for its most recent calls.
#pragma once

#include <bit>

#include "runtime/call/binder.hpp"

namespace tutti::api {

class Caller {
 public:
  /// The last owner frees it only if its group `can_be_freed`.
  static std::shared_ptr<Caller> make(std::shared_ptr<Job> job, std::unique_ptr<runtime::Group> group,
                                      const Forced& named = {});

  [[nodiscard]] runtime::Group& group() const { return *group_; }
  [[nodiscard]] Job& job() const { return *job_; }

  /// A blocking call. One like a recent one takes no lock, look-up or allocation.
  void run(const Call& call) {
    const std::uint64_t head = head_of(call);
    const std::size_t slot = slot_of(call, head);
    Binding* binding = recent_[slot].get();
    if (!serves(binding, call, head) || binding->uses + 1 >= binding->review_at) [[unlikely]]
      return run_slowly(call);
    ++binding->uses;
    last_slot_ = slot;
    group_->run(*binding->program, call.input, call.output);
  }

  /// The binding for a call that is about to start, which counts as a use of it.
  const std::shared_ptr<Binding>& bind(const Call& call);
  /// Collective: the same, connected and compiled.
  std::shared_ptr<Binding> prepare(const Call& call);
  /// Tells of a call that is done, if the log level asks for that and it is the binding's first.
  void log_first_use(Binding& binding) const;

  /// With null, the kind is left to the selector.
  void use(dsl::Kind kind, SharedAlgorithm algorithm);

  /// Collective. Null for a negative color.
  std::shared_ptr<Caller> split(int color, int key);
  std::shared_ptr<Caller> duplicate();
  /// Local and thread-safe. `salt` is as in `Members::subset`.
  [[nodiscard]] std::shared_ptr<Caller> subgroup(std::span<const int> ranks, std::uint64_t salt) const;

  [[nodiscard]] const Binding* last() const { return recent_[last_slot_].get(); }
  void set_last(const std::shared_ptr<Binding>& binding);

 private:
  Caller(std::shared_ptr<Job> job, std::unique_ptr<runtime::Group> group, const Forced& named);

  static constexpr int slot_bits = 6;
  /// The slot after the others holds the last call's binding, if that is in none of them.
  static constexpr std::size_t extra_slot = 1 << slot_bits;

  static std::size_t slot_of(const Call& call, std::uint64_t head) {
    const std::uint64_t in_place = call.input == call.output ? 1 : 0;
    return (head + std::rotl<std::uint64_t>(call.count, 21) + (in_place << 4)) * 0x9e3779b97f4a7c15 >>
           (64 - slot_bits);
  }

  static bool serves(const Binding* binding, const Call& call, std::uint64_t head) {
    return binding != nullptr && binding->key.matches(call, head) && binding->addresses.include(call);
  }

  void run_slowly(const Call& call);
  /// Makes the call the last one.
  void find_binding(const Call& call, bool keep);
  void review(Binding& binding);
  [[nodiscard]] const runtime::Settings& settings() const { return group_->endpoint()->settings(); }

  std::shared_ptr<Job> job_;
  std::array<std::shared_ptr<Binding>, extra_slot + 1> recent_;
  std::unique_ptr<runtime::Group> group_;
  std::size_t last_slot_ = extra_slot;
  Binder binder_;
  std::uint64_t subgroups_ = 0;
};

}  // namespace tutti::api
