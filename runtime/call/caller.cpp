#include "runtime/call/caller.hpp"

#include <fmt/format.h>

#include <numeric>

#include "compiler/verify/fault.hpp"
#include "runtime/aot/aot.hpp"
#include "runtime/call/call_program.hpp"

namespace tutti::api {
namespace {

using runtime::LogLevel;

/// A generation holds up to 512 programs, and fewer if they are long.
constexpr std::size_t binding_overhead = 128;
constexpr std::size_t operations_per_generation = 512 * binding_overhead;

}  // namespace

Caller::Caller(std::shared_ptr<Job> job, std::unique_ptr<runtime::Group> group, Forced named)
    : job_(std::move(job)),
      bindings_(operations_per_generation),
      group_(std::move(group)),
      placement_(placement_of(group_->members())),
      named_(std::move(named)) {}

void Caller::run_slowly(const Call& call) {
  const std::shared_ptr<Binding> binding = bind(call);
  group_->run(*binding->program, call.input, call.output);
  log_first_use(*binding);
}

std::shared_ptr<Binding> Caller::bind(const Call& call) {
  Binding* recent = find_recent(call);
  std::shared_ptr<Binding> binding = recent != nullptr ? recent->shared_from_this() : find_or_make(call);
  set_last(binding);
  if (--binding->until_review == 0) review(*binding);
  return binding;
}

void Caller::review(Binding& binding) try {
  binding.until_review = 1;
  if (binding.program->attached()) {
    binding.until_review = is_aot(*binding.choice.algorithm)
                               ? Engines::never
                               : job_->engines().review(binding.program, binding.uses);
  }
  binding.uses += binding.until_review;
} catch (...) {
  fail_with_current_exception();
}

std::shared_ptr<Binding> Caller::prepare(const Call& call) {
  std::shared_ptr<Binding> binding = find_or_make(call);
  set_last(binding);
  // Even if it is connected: this takes a call's number, and other ranks may not have the program.
  group_->connect(*binding->program);
  try {
    if (!is_aot(*binding->choice.algorithm)) job_->engines().compile(*binding->program);
  } catch (...) {
    fail_with_current_exception();
  }
  log_first_use(*binding);
  return binding;
}

std::shared_ptr<Binding> Caller::find_or_make(const Call& call) try {
  const Arguments arguments(call, group_->rank(), group_->size());
  const Arguments::Placing placing = arguments.placing();
  const std::uint64_t hash = CallKey::hash(call, arguments, placing.overlap);
  const std::uint64_t head = head_of(call);

  // What follows may drop any binding.
  if (last_ != nullptr) kept_ = last_->shared_from_this();
  const std::uint64_t generation = bindings_.generation();
  const auto forget_dropped = [&] {
    if (bindings_.generation() != generation) recent_.fill(nullptr);
  };
  std::shared_ptr<Binding> binding = bindings_.find(hash);
  forget_dropped();
  if (!binding || binding->overlap != placing.overlap || !binding->key.matches(call, head)) {
    binding = make_binding(call, arguments, placing.overlap, choose(arguments), arguments.text());
    bindings_.add(hash, binding, binding->program->operations().size() + binding_overhead);
    forget_dropped();
  }
  binding->addresses = placing.alike;
  recent_[slot_of(call, head)] = binding.get();
  return binding;
} catch (const std::bad_alloc&) {
  recent_.fill(nullptr);
  fail_with_current_exception();
} catch (const Error& error) {
  if (error.cause() == Cause::resource) group_->abort(error);
  throw;
}

Choice Caller::choose(const Arguments& arguments) const {
  const Query query = arguments.query();
  Choice choice = job_->selector().select(query, placement_, named_[static_cast<std::size_t>(query.kind)]);
  if (!choice.proof->complete && group_->rank() == 0) {
    const std::string warning = fmt::format("{}: {}", choice.algorithm->name, choice.proof->note);
    group_->endpoint()->warn_once(warning, warning);
  }
  return choice;
}

std::shared_ptr<Binding> Caller::make_binding(const Call& call, const Arguments& arguments,
                                              compiler::Overlap overlap, const Choice& choice,
                                              std::string_view data) try {
  const Algorithm& algorithm = *choice.algorithm;
  auto program = make_program(algorithm, placement_, group_->rank(), arguments, overlap, data);
  if (is_aot(algorithm)) install_aot(algorithm, *program);
  return std::make_shared<Binding>(CallKey(call, arguments), overlap, choice, std::move(program));
} catch (...) {
  // A fault that the proof did not reach may lie in this rank's part alone.
  fail_with_current_exception();
}

void Caller::install_aot(const Algorithm& algorithm, compiler::Program& program) const {
  const tutti_compiled& code = *algorithm.compiled;
  const auto warn = [&](const std::string& why) {
    const std::string warning = fmt::format("{} {}; those calls run on the interpreter", algorithm.name, why);
    group_->endpoint()->warn_once(warning, warning);
  };
  if (lists_size(code, group_->size())) {
    if (!install_compiled(code, program))
      warn("was not compiled for this rank's part with these hosts and parameters");
  } else if (group_->rank() == 0) {
    warn(fmt::format("was compiled for {} ranks, not for {}",
                     compiler::as_ranges({code.sizes.begin(), code.sizes.end()}), group_->size()));
  }
}

void Caller::log_first_use(Binding& binding) const {
  if (settings().log_level != LogLevel::info || std::exchange(binding.logged, true)) return;
  const Report report = binding.report();
  std::string text =
      fmt::format("rank {} of {}: {}: {}; {}; engine {}; transports {}", group_->rank(), group_->size(),
                  binding.program->signature()->text, report.reason, report.proof,
                  runtime::name_of(binding.program->engine()), report.transports);
  if (!report.parameters.empty()) text += fmt::format("; parameters {}", report.parameters);
  for (const std::string& rule : binding.choice.passed_over) text += fmt::format("; passed over {}", rule);
  settings().log(LogLevel::info, text);
}

/// For a failure that may be this rank's alone, while the others go on with the call.
void Caller::fail_with_current_exception() {
  try {
    rethrow_as_error();
  } catch (const Error& error) {
    group_->abort(error);
    throw;
  }
}

void Caller::set_last(const std::shared_ptr<Binding>& binding) {
  if (kept_ != binding) kept_ = binding;
  last_ = binding.get();
}

void Caller::use(dsl::Kind kind, SharedAlgorithm algorithm) {
  named_[static_cast<std::size_t>(kind)] = std::move(algorithm);
  if (last_ != nullptr) kept_ = last_->shared_from_this();
  recent_.fill(nullptr);
  bindings_.clear();
}

std::shared_ptr<Caller> Caller::split(int color, int key) {
  struct Wish {
    int color;
    int key;
  };
  const Wish mine{color, key};
  std::vector<Wish> wishes(static_cast<std::size_t>(group_->size()));
  // The application's choice of an allgather is for its own calls, and may not apply to this one.
  const Call call{.kind = Kind::allgather, .input = &mine, .output = wishes.data(), .count = sizeof mine};
  const Arguments arguments(call, group_->rank(), group_->size());
  const Choice choice = Selector().select(arguments.query(), placement_);
  const std::string data = fmt::format("for a split into subgroup {}", subgroups_ + 1);
  group_->run(*make_binding(call, arguments, compiler::Overlap::none, choice, data)->program, call.input,
              call.output);

  ++subgroups_;
  if (color < 0) return nullptr;
  std::vector<int> ranks;
  for (int rank = 0; rank < group_->size(); ++rank) {
    if (wishes[rank].color == color) ranks.push_back(rank);
  }
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{wishes[rank].key, rank}; });
  return subgroup(ranks);
}

std::shared_ptr<Caller> Caller::duplicate() {
  group_->throw_if_failed();
  ++subgroups_;
  std::vector<int> ranks(static_cast<std::size_t>(group_->size()));
  std::iota(ranks.begin(), ranks.end(), 0);
  return subgroup(ranks);
}

std::shared_ptr<Caller> Caller::subgroup(std::span<const int> ranks) {
  return std::make_shared<Caller>(
      job_, std::make_unique<runtime::Group>(group_->endpoint(), group_->members().subset(ranks, subgroups_)),
      named_);
}

}  // namespace tutti::api
