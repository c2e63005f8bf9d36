// The inside of a communicator: a group, and a cache of the programs for the calls that it has seen.
#pragma once

#include <bit>

#include "runtime/aot/aot.hpp"
#include "runtime/call/binding.hpp"
#include "runtime/call/job.hpp"
#include "runtime/select/generations.hpp"

namespace tutti::api {

class Caller {
 public:
  Caller(std::shared_ptr<Job> job, std::unique_ptr<runtime::Group> group, Forced named = {});

  [[nodiscard]] runtime::Group& group() const { return *group_; }
  [[nodiscard]] Job& job() const { return *job_; }

  /// A blocking call. One like a recent one takes no lock, look-up or allocation.
  void run(const Call& call) {
    Binding* binding = find_recent(call);
    if (binding == nullptr || binding->until_review == 1) [[unlikely]]
      return run_slowly(call);
    --binding->until_review;
    last_ = binding;
    group_->run(*binding->program, call.input, call.output);
  }

  /// The binding for a call that is about to start, which counts as a use of it.
  std::shared_ptr<Binding> bind(const Call& call);
  /// Collective: the same, connected and compiled.
  std::shared_ptr<Binding> prepare(const Call& call);
  /// Tells of a call that is done, if the log level asks for that and it is the binding's first.
  void log_first_use(Binding& binding) const;

  /// With null, the kind is left to the selector.
  void use(dsl::Kind kind, SharedAlgorithm algorithm);

  /// Collective. Null for a negative color.
  std::shared_ptr<Caller> split(int color, int key);
  std::shared_ptr<Caller> duplicate();

  [[nodiscard]] const Binding* last() const { return last_; }
  void set_last(const std::shared_ptr<Binding>& binding);

 private:
  static constexpr int slot_bits = 6;

  static std::size_t slot_of(const Call& call, std::uint64_t head) {
    const std::uint64_t in_place = call.input == call.output ? 1 : 0;
    return (head + std::rotl<std::uint64_t>(call.count, 21) + (in_place << 4)) * 0x9e3779b97f4a7c15 >>
           (64 - slot_bits);
  }

  [[nodiscard]] Binding* find_recent(const Call& call) const {
    const std::uint64_t head = head_of(call);
    Binding* binding = recent_[slot_of(call, head)];
    return binding != nullptr && binding->key.matches(call, head) && binding->addresses.include(call)
               ? binding
               : nullptr;
  }

  void run_slowly(const Call& call);
  std::shared_ptr<Binding> find_or_make(const Call& call);
  /// Calls match only if all ranks give the same words for their `data`.
  std::shared_ptr<Binding> make_binding(const Call& call, const Arguments& arguments,
                                        compiler::Overlap overlap, const Choice& choice,
                                        std::string_view data);
  [[nodiscard]] Choice choose(const Arguments& arguments) const;
  /// The JIT leaves such an algorithm alone, so that the application never loads LLVM for it.
  [[nodiscard]] bool is_aot(const Algorithm& algorithm) const {
    return algorithm.compiled != nullptr && fits_library(*algorithm.compiled) && job_->engines().allows_aot();
  }
  void install_aot(const Algorithm& algorithm, compiler::Program& program) const;
  void review(Binding& binding);
  [[noreturn]] void fail_with_current_exception();
  std::shared_ptr<Caller> subgroup(std::span<const int> ranks);
  [[nodiscard]] const runtime::Settings& settings() const { return group_->endpoint()->settings(); }

  std::shared_ptr<Job> job_;
  Generations<Binding> bindings_;
  /// Keeps `last_` alive, unless `bindings_` does.
  std::shared_ptr<Binding> kept_;
  std::unique_ptr<runtime::Group> group_;
  Binding* last_ = nullptr;
  /// All of these are in `bindings_`.
  std::array<Binding*, 1 << slot_bits> recent_{};
  Placement placement_;
  Forced named_;
  std::uint64_t subgroups_ = 0;
};

}  // namespace tutti::api
