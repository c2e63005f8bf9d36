// The C++ API, a thin layer on `Caller`.
#include <fmt/format.h>
#include <unistd.h>

#include <tutti/tutti.hpp>

#include "compiler/base/hash.hpp"
#include "compiler/base/process_mutex.hpp"
#include "compiler/catalog/catalog.hpp"
#include "runtime/aot/aot.hpp"
#include "runtime/api/request_state.hpp"
#include "runtime/call/caller.hpp"

namespace tutti {

using api::Caller;
using api::GpuStaging;
using api::RequestState;

namespace {

RequestState& state_of(const std::unique_ptr<RequestState>& state) {
  if (!state) throw Error(Cause::argument, "this persistent call is empty");
  return *state;
}

RequestState& idle_state_of(const std::unique_ptr<RequestState>& pointer) {
  RequestState& state = state_of(pointer);
  if (state.request.pending())
    throw Error(Cause::argument, "this persistent call has been started and is not done");
  state.caller->set_last(state.binding);
  return state;
}

/// A blocking call whose buffers may be on a GPU.
[[gnu::noinline]] void run_anywhere(Caller& caller, const Call& call, bool keeps_output) {
  const std::unique_ptr<GpuStaging> staging = GpuStaging::of(call, caller.group(), keeps_output);
  if (!staging) return caller.run(call);
  staging->download();
  caller.run(staging->call());
  staging->upload();
}

void check_rows_may_be_short(const Call& call) {
  const bool is_personal =
      call.kind == Kind::gather || call.kind == Kind::scatter || call.kind == Kind::alltoall;
  if (!is_personal || !api::is_uneven(call))
    throw Error(Cause::argument, "only a gather, scatter or alltoall with uneven rows may have short rows");
}

void check_subgroup(std::span<const int> ranks, int own_rank, int size) {
  std::vector<bool> is_named(static_cast<std::size_t>(size));
  for (const int rank : ranks) {
    if (rank < 0 || rank >= size)
      throw Error(Cause::argument,
                  fmt::format("a subgroup names rank {}, but the ranks are 0 to {}", rank, size - 1));
    if (is_named[rank]) throw Error(Cause::argument, fmt::format("a subgroup names rank {} twice", rank));
    is_named[rank] = true;
  }
  if (!is_named[own_rank])
    throw Error(Cause::argument, fmt::format("rank {} makes a subgroup that it is not in", own_rank));
}

compiler::ProcessMutex default_job_mutex;

std::shared_ptr<api::Job> default_job() {
  const std::lock_guard lock(default_job_mutex);
  static auto& current = *new std::weak_ptr<api::Job>;
  static pid_t owner = 0;
  // A forked child has neither its parent's sockets nor its threads.
  if (std::exchange(owner, getpid()) != getpid()) current.reset();
  std::shared_ptr<api::Job> job = current.lock();
  if (!job) current = job = std::make_shared<api::Job>(Context::Options{});
  return job;
}

}  // namespace

std::string_view version() { return TUTTI_VERSION; }

std::string_view name_of(Kind kind) { return kinds::is_kind(kind) ? kinds::traits(kind).name : "unknown"; }

std::string_view name_of(Engine engine) {
  if (engine == Engine::offload) return "offload";
  return engine > Engine::aot ? "unknown" : runtime::name_of(static_cast<compiler::Engine>(engine));
}

void detail::check_lengths(const Call& call, std::size_t input, std::size_t output, int rank, int size) {
  api::Arguments(call, rank, size).check_lengths(input, output);
}

Schedule Schedule::load(const std::string& name) try {
  std::string_view word = name;
  compiler::Parameters parameters = api::take_parameters(word);
  return Schedule(api::make_algorithm(catalog::find(std::string{word}), std::move(parameters)));
} catch (...) {
  api::rethrow_as_error();
}

Schedule Schedule::parse(const std::string& text, const std::string& file) try {
  std::vector<dsl::Definition> definitions = dsl::load_text({file, text}, catalog::library());
  if (definitions.size() != 1) {
    throw Error(Cause::schedule,
                fmt::format("{} must define one schedule, and it defines {}", file, definitions.size()));
  }
  return Schedule(api::make_algorithm(std::move(definitions.front())));
} catch (...) {
  api::rethrow_as_error();
}

Schedule Schedule::compiled(const tutti_compiled& code) try {
  dsl::Definition definition = api::definition_of(code);
  return Schedule(api::make_algorithm(std::move(definition), api::parameters_of(code), &code));
} catch (...) {
  api::rethrow_as_error();
}

Schedule Schedule::with(const std::string& parameter, const std::string& value) const {
  compiler::Parameters parameters = algorithm_->parameters;
  parameters[parameter] = value;
  return Schedule(api::make_algorithm(algorithm_->definition, std::move(parameters), algorithm_->compiled));
}

Kind Schedule::kind() const { return algorithm_->definition.kind; }
std::string Schedule::name() const { return std::string{algorithm_->name}; }

Context::Context() : job_(default_job()) {}
Context::Context(Options options) : job_(std::make_shared<api::Job>(std::move(options))) {}

Request::Request() noexcept = default;
Request::Request(Request&&) noexcept = default;

Request& Request::operator=(Request&& other) noexcept {
  // The old call ends in the destructor, which knows about forks and exits.
  Request old(std::move(other));
  state_.swap(old.state_);
  return *this;
}

Request::~Request() {
  if (!state_) return;
  const bool is_parents = state_->request.pending() && state_->caller->group().is_inherited();
  if (!is_parents && !(runtime::is_exiting() && state_->predates_exit)) return;
  state_->caller->group().wait_at_exit(state_->request);
  runtime::keep_to_the_end(state_.release());
}

bool Request::test() {
  if (!state_) return true;
  if (!state_->caller->group().test(state_->request)) return false;
  if (!state_->is_concluded.load(std::memory_order_acquire)) state_->conclude();
  return true;
}

void Request::wait() {
  if (!state_) return;
  state_->caller->group().wait(state_->request);
  state_->conclude();
}

void Persistent::start() { idle_state_of(state_).start(); }

void Persistent::run() {
  const RequestState& state = idle_state_of(state_);
  if (state.gpu_staging) state.gpu_staging->download();
  state.caller->group().run(*state.request.program, state.request.input, state.request.output, true);
  if (state.gpu_staging) state.gpu_staging->upload();
}

Report Persistent::report() const { return state_of(state_).binding->report(); }

Communicator::Communicator(std::shared_ptr<Caller> caller)
    : caller_(std::move(caller)), rank_(caller_->group().rank()), size_(caller_->group().size()) {}

Communicator::Communicator(const Exchange& exchange, const Context& context)
    : Communicator(Caller::make(
          context.job_, context.job_->form_group({exchange.rank, exchange.size, exchange.allgather}))) {}

Communicator Communicator::from_launcher(const Context& context) {
  return Communicator(Caller::make(context.job_, context.job_->form_launched_group()));
}

std::optional<Communicator> Communicator::split(int color, int key) {
  std::shared_ptr<Caller> part = caller_->split(color, key);
  if (!part) return std::nullopt;
  return Communicator(std::move(part));
}

Communicator Communicator::duplicate() { return Communicator(caller_->duplicate()); }

Communicator Communicator::subgroup(std::span<const int> ranks, std::string_view name) const {
  check_subgroup(ranks, rank_, size_);
  return Communicator(caller_->subgroup(ranks, compiler::Hash{}.add(name).value()));
}

void Communicator::use(const Schedule& schedule) {
  caller_->use(schedule.algorithm_->definition.kind, schedule.algorithm_);
}

void Communicator::use_rules(Kind kind) { caller_->use(api::kind_of(kind), nullptr); }

void Communicator::run(const Call& call) {
  if (api::CudaDriver::may_own(call.input, call.output)) [[unlikely]]
    return run_anywhere(*caller_, call, false);
  caller_->run(call);
}

void Communicator::run(const Call& call, std::vector<ShortRow>& short_rows) {
  check_rows_may_be_short(call);
  struct Acceptance {
    runtime::Group& group;
    ~Acceptance() { group.set_short_rows(nullptr); }
  } const acceptance{caller_->group()};
  acceptance.group.set_short_rows(&short_rows);
  if (api::CudaDriver::may_own(call.input, call.output)) [[unlikely]]
    return run_anywhere(*caller_, call, true);
  caller_->run(call);
}

Request Communicator::start(const Call& call) { return start(call, nullptr); }

Request Communicator::start(const Call& call, std::vector<ShortRow>& short_rows) {
  check_rows_may_be_short(call);
  return start(call, &short_rows);
}

Request Communicator::start(const Call& call, std::vector<ShortRow>* short_rows) {
  std::unique_ptr<GpuStaging> staging = GpuStaging::of(call, caller_->group(), short_rows != nullptr);
  const Call& on_host = staging ? staging->call() : call;
  Request request;
  request.state_ = std::make_unique<RequestState>(caller_, caller_->bind(on_host), on_host);
  request.state_->request.short_rows = short_rows;
  request.state_->gpu_staging = std::move(staging);
  request.state_->start();
  return request;
}

Report Communicator::prepare(const Call& call) { return caller_->prepare(call)->report(); }

Persistent Communicator::persistent(const Call& call) {
  std::unique_ptr<GpuStaging> staging = GpuStaging::of(call, caller_->group(), false);
  const Call& on_host = staging ? staging->call() : call;
  Persistent persistent;
  persistent.state_ = std::make_unique<RequestState>(caller_, caller_->prepare(on_host), on_host);
  RequestState& state = *persistent.state_;
  state.gpu_staging = std::move(staging);
  state.request.persistent = true;
  const api::Arguments arguments(on_host, rank_, size_);
  state.keep_registered(on_host.input, arguments.input(), state.binding->overlap != compiler::Overlap::none);
  state.keep_registered(on_host.output, arguments.output(), true);
  return persistent;
}

Report Communicator::last_call() const {
  return caller_->last() == nullptr ? Report{} : caller_->last()->report();
}

void Communicator::abort(const std::string& reason) {
  caller_->group().abort(Error(Cause::argument, reason));
}

}  // namespace tutti
