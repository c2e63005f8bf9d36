#include "runtime/call/caller.hpp"

#include <fmt/format.h>

#include <numeric>

#include "runtime/aot/aot.hpp"

namespace tutti::api {
namespace {

using runtime::LogLevel;

/// A call that is rarer than one in so many would never win back the time that compiling it takes.
constexpr std::uint64_t rarest_compiled = 256;

}  // namespace

Caller::Caller(std::shared_ptr<Job> job, std::unique_ptr<runtime::Group> group, const Forced& named)
    : job_(std::move(job)), group_(std::move(group)), binder_(*job_, *group_, named) {}

std::shared_ptr<Caller> Caller::make(std::shared_ptr<Job> job, std::unique_ptr<runtime::Group> group,
                                     const Forced& named) {
  return {new Caller(std::move(job), std::move(group), named), [](Caller* caller) {
            caller->group_->can_be_freed() ? delete caller : runtime::keep_to_the_end(caller);
          }};
}

void Caller::run_slowly(const Call& call) {
  Binding& binding = *bind(call);
  group_->run(*binding.program, call.input, call.output);
  log_first_use(binding);
}

void Caller::find_binding(const Call& call, bool keep) {
  const std::uint64_t head = head_of(call);
  const std::size_t slot = slot_of(call, head);
  if (serves(recent_[slot].get(), call, head)) {
    last_slot_ = slot;
  } else if (!keep && call.input_rows != nullptr && binder_.move_rows(call, recent_[extra_slot])) {
    last_slot_ = extra_slot;
  } else {
    // The log tells of each call once, so it needs them all kept.
    Binder::Found found =
        binder_.bind(call, keep || settings().log_level == LogLevel::info, recent_[extra_slot].get());
    last_slot_ = found.is_kept ? slot : extra_slot;
    recent_[last_slot_] = std::move(found.binding);
  }
}

const std::shared_ptr<Binding>& Caller::bind(const Call& call) {
  find_binding(call, false);
  const std::shared_ptr<Binding>& binding = recent_[last_slot_];
  if (last_slot_ != extra_slot && ++binding->uses >= binding->review_at) review(*binding);
  return binding;
}

void Caller::review(Binding& binding) try {
  if (!binding.program->attached()) return;
  if (binder_.is_aot(*binding.recipe->choice.algorithm)) {
    binding.review_at = Engines::never;
    return;
  }
  if (group_->calls_started() - binding.counted_since > rarest_compiled * binding.uses) {
    binding.uses = 1;
    binding.counted_since = group_->calls_started();
    return;
  }
  const std::uint64_t more_uses = job_->engines().review(binding.program, binding.uses);
  binding.review_at = more_uses == Engines::never ? Engines::never : binding.uses + more_uses;
} catch (...) {
  binder_.fail_with_current_exception();
}

std::shared_ptr<Binding> Caller::prepare(const Call& call) {
  find_binding(call, true);
  std::shared_ptr<Binding> binding = recent_[last_slot_];
  // Even if it is connected: this takes a call's number, and other ranks may not have the program.
  group_->connect(*binding->program);
  try {
    if (!binder_.is_aot(*binding->recipe->choice.algorithm)) job_->engines().compile(*binding->program);
  } catch (...) {
    binder_.fail_with_current_exception();
  }
  log_first_use(*binding);
  return binding;
}

void Caller::log_first_use(Binding& binding) const {
  if (settings().log_level != LogLevel::info || std::exchange(binding.logged, true)) return;
  const Report report = binding.report();
  std::string text = fmt::format("rank {} of {}: {}: {}; {}; engine {}; transports {}", group_->rank(),
                                 group_->size(), binding.program->signature().text(), report.reason,
                                 report.proof, name_of(report.engine), report.transports);
  if (!report.parameters.empty()) text += fmt::format("; parameters {}", report.parameters);
  for (const std::string& rule : binding.recipe->choice.passed_over)
    text += fmt::format("; passed over {}", rule);
  settings().log(LogLevel::info, text);
}

void Caller::set_last(const std::shared_ptr<Binding>& binding) {
  if (recent_[extra_slot] != binding) recent_[extra_slot] = binding;
  last_slot_ = extra_slot;
}

void Caller::use(dsl::Kind kind, SharedAlgorithm algorithm) {
  if (algorithm && algorithm->compiled != nullptr && !fits_library(*algorithm->compiled) &&
      group_->rank() == 0) {
    const std::string warning = fmt::format(
        "{} was compiled by another version of Tutti, so its text runs on the JIT or the interpreter; "
        "run `tutti compile` again and rebuild to use compiled code",
        algorithm->name);
    group_->endpoint()->warn_once(warning, warning);
  }
  binder_.use(kind, std::move(algorithm));
  set_last(recent_[last_slot_]);
  std::fill_n(recent_.begin(), extra_slot, nullptr);
}

std::shared_ptr<Caller> Caller::split(int color, int key) {
  struct Wish {
    int color;
    int key;
  };
  const Wish mine{color, key};
  std::vector<Wish> wishes(static_cast<std::size_t>(group_->size()));
  const Call call{.kind = Kind::allgather, .input = &mine, .output = wishes.data(), .count = sizeof mine};
  group_->run(binder_.split_program(call, subgroups_ + 1), call.input, call.output);

  ++subgroups_;
  if (color < 0) return nullptr;
  std::vector<int> ranks;
  for (int rank = 0; rank < group_->size(); ++rank) {
    if (wishes[rank].color == color) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{wishes[rank].key, rank}; });
  return subgroup(ranks, subgroups_);
}

std::shared_ptr<Caller> Caller::duplicate() {
  group_->throw_if_failed();
  ++subgroups_;
  std::vector<int> ranks(static_cast<std::size_t>(group_->size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  return subgroup(ranks, subgroups_);
}

std::shared_ptr<Caller> Caller::subgroup(std::span<const int> ranks, std::uint64_t salt) const {
  return make(job_,
              std::make_unique<runtime::Group>(group_->endpoint(), group_->members().subset(ranks, salt)),
              binder_.named());
}

}  // namespace tutti::api
