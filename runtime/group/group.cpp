#include "runtime/group/group.hpp"

#include <fmt/format.h>

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

/// A blocking call looks this often before it first reads the clock.
constexpr int quick_spins = 200;
/// How long compiled code may wait for one transfer before the step's others get their turn.
constexpr Clock::duration relief_time = 200us;
/// Nothing wakes a rank when a verbs link has proved itself.
constexpr Clock::duration connecting_sleep = 1ms;

/// A rank that only prepares a call disagrees with one that makes it.
Signature preparation_of(Signature call) {
  compiler::Wording wording = *call.wording;
  wording.before.insert(0, "prepare ");
  call.wording = &intern(std::move(wording));
  return call;
}

}  // namespace

Group::Group(std::shared_ptr<Endpoint> endpoint, Members members)
    : spins_(members.crowded_here ? 0 : quick_spins),
      executor_(endpoint->scratch_pool()),
      endpoint_(std::move(endpoint)),
      members_(std::move(members)),
      record_(endpoint_->control().join(members_.group)),
      links_(*endpoint_, members_),
      watchdog_(*endpoint_, members_, record_) {
  if (const std::shared_ptr<TraceFile>& file = endpoint_->trace_file()) {
    const int job_rank = members_.places.empty() ? rank() : members_.places[rank()];
    trace_ = std::make_unique<Trace>(file, members_.group, job_rank, rank(), size());
    busy_.store(true, std::memory_order_relaxed);
  }
  // A ring of control connections, so that some rank notices any death and the news reaches all.
  if (size() > 1) endpoint_->control().watch(members_.contact((rank() + 1) % size()));
}

Group::~Group() {
  const std::unique_lock lock = hold();
  if (!queue_.empty()) fail(Error(Cause::argument, "the group was freed while a call was pending"));
  endpoint_->control().leave(members_.group, links_.close());
}

std::unique_lock<std::mutex> Group::hold() {
  wanted_.store(true, std::memory_order_relaxed);
  std::unique_lock lock(mutex_);
  wanted_.store(false, std::memory_order_relaxed);
  return lock;
}

std::unique_lock<std::mutex> Group::try_hold() {
  return wanted_.load(std::memory_order_relaxed) ? std::unique_lock<std::mutex>{}
                                                 : std::unique_lock{mutex_, std::try_to_lock};
}

void Group::run(Program& program, const void* input, void* output) {
  if (busy_.load(std::memory_order_acquire)) [[unlikely]] {
    Request request{&program, input, output};
    return run_queued(request);
  }
  const std::uint64_t number = record(program, program.signature());
  Phase reached = Phase::connecting;
  try {
    if (program.attached() || try_to_attach(program)) {
      reached = Phase::running;
      executor_.begin(program, input, output, number);
      if (executor_.advance()) return;
      for (int spin = spins_; spin != 0; --spin) {
        relax();
        if (executor_.advance()) return;
      }
    }
  } catch (...) {
    const std::unique_lock lock = hold();
    fail_with_current_exception(&program);
    throw_failure();
  }
  Request request{&program, input, output};
  finish_blocking(request, reached);
}

bool Group::try_to_attach(Program& program) {
  if (!links_.connect(program.peers())) return false;
  executor_.reserve(program);
  links_.attach(program);
  return true;
}

void Group::finish_blocking(Request& request, Phase reached) {
  const std::unique_lock lock = hold();
  enqueue(request);
  phase_ = reached;
  await(request);
}

void Group::connect(Program& program) {
  Request request{.program = &program, .only_connect = true};
  run_queued(request);
}

void Group::run_queued(Request& request) {
  const std::unique_lock lock = hold();
  enqueue(request);
  await(request);
}

void Group::enqueue(Request& request) {
  if (failure_) throw_failure();
  queue_.push_back(&request);
  request.state.store(Request::State::pending, std::memory_order_relaxed);
  busy_.store(true, std::memory_order_relaxed);
}

void Group::start(Request& request) {
  Progress& progress = endpoint_->progress();
  {
    const std::unique_lock lock = hold();
    enqueue(request);
    // Long transfers are left to the progress thread, as the caller has better things to do.
    if (!progress.has_thread() || (request.program->attached() && !request.program->has_long_step()))
      advance(nullptr);
    if (queue_.empty()) return;
    if (!std::exchange(listed_, true)) progress.add(*this);
  }
  progress.notify();
}

bool Group::test(Request& request) {
  if (request.pending()) {
    if (const std::unique_lock lock = try_hold()) advance(nullptr);
  }
  if (request.pending()) {
    endpoint_->progress().advance_others(this, nullptr);
    endpoint_->progress().call_idle_hook();
    return false;
  }
  wait(request);
  return true;
}

void Group::wait(Request& request) {
  if (request.state.load(std::memory_order_acquire) == Request::State::done) return;
  const std::unique_lock lock = hold();
  await(request);
}

void Group::await(Request& request) {
  try {
    if (request.pending()) endpoint_->progress().wait(*this, [&request] { return !request.pending(); });
  } catch (...) {
    fail_with_current_exception(request.program);
  }
  if (request.state.load(std::memory_order_relaxed) == Request::State::failed) throw_failure();
}

bool Group::advance_call(Request& request) {
  Program& program = *request.program;
  if (phase_ == Phase::idle) {
    if (request.only_connect) {
      record(program, preparation_of(program.signature()));
    } else {
      record(program, program.signature());
    }
    phase_ = Phase::connecting;
  }
  if (phase_ == Phase::connecting) {
    if (!program.attached() && !try_to_attach(program)) return false;
    if (request.only_connect) return true;
    executor_.begin(program, request.input, request.output, record_.history.calls_started() - 1);
    if (trace_) trace_->begin_call(program, record_.history.calls_started() - 1);
    phase_ = Phase::running;
  }
  if (!trace_) return executor_.advance();
  if (!executor_.advance_observed([this] { trace_->end_step(); })) return false;
  trace_->end_call();
  return true;
}

Clock::duration Group::advance(Wakeups* wakeups) {
  try {
    return advance_queue(wakeups);
  } catch (...) {
    fail_with_current_exception(queue_.empty() ? nullptr : queue_.front()->program);
    return {};
  }
}

Clock::duration Group::advance_queue(Wakeups* wakeups) {
  if (wakeups != nullptr && !queue_.empty()) arm(*wakeups);
  bool progressed = false;
  while (!queue_.empty() && advance_call(*queue_.front())) {
    queue_.front()->state.store(Request::State::done, std::memory_order_release);
    // A lone call leaves from the back, so that the deque does not creep on into newly allocated blocks.
    queue_.size() == 1 ? queue_.pop_back() : queue_.pop_front();
    phase_ = Phase::idle;
    progressed = true;
  }
  const Clock::duration idle = queue_.empty() ? Clock::duration{} : watch_stall(*queue_.front(), progressed);
  if (wakeups == nullptr || idle == Clock::duration{}) {
    for (Link* link : armed_) link->disarm();
    armed_.clear();
  }
  if (queue_.empty()) {
    empty_queue();
    busy_.store(trace_ != nullptr || failure_, std::memory_order_release);
  }
  return idle;
}

Clock::duration Group::watch_stall(const Request& request, bool progressed) {
  const bool running = phase_ == Phase::running;
  const std::uint64_t activity = links_.activity() + (running ? executor_.activity() + 1 : 0);
  const Clock::time_point now = Clock::now();
  if (std::exchange(last_activity_, activity) != activity || progressed || !idle_since_) {
    idle_since_ = now;
    watchdog_.reset();
    return {};
  }
  const Clock::duration idle = now - *idle_since_;
  if (running && idle >= relief_time && executor_.relieve()) return idle;
  if (idle >= relief_time && watchdog_.is_due(idle)) watchdog_.check(idle, describe_stall(request));
  return idle;
}

void Group::arm(Wakeups& wakeups) {
  if (phase_ != Phase::running) {
    wakeups.doorbell = true;
    wakeups.longest = std::min(wakeups.longest, connecting_sleep);
    return;
  }
  executor_.hand_over();
  armed_.clear();
  for (const Awaited& awaited : executor_.awaited()) {
    awaited.link->arm(wakeups, awaited.sending());
    armed_.push_back(awaited.link);
  }
}

Stall Group::describe_stall(const Request& request) {
  const Plan& plan = request.program->plan();
  Stall stall{request.program->signature(), {}, request.program->skips_idle_peers()};
  if (phase_ == Phase::connecting) {
    for (const int peer : links_.connecting()) {
      const auto uses_peer = [&](const Plan::Operation& o) {
        return o.link != Plan::none && plan.peers[o.link] == peer;
      };
      const auto first_use = std::find_if(plan.operations.begin(), plan.operations.end(), uses_peer);
      stall.waits.push_back(
          {peer, fmt::format("to connect to rank {} for {}", peer, place_of(plan, *first_use))});
    }
    return stall;
  }
  // The call may be stalled because a message was lost on a link that it no longer waits for.
  for (const auto& [peer, link] : links_.ready()) {
    if (link->transport() == Transport::verbs &&
        endpoint_->control().fate_of(members_.contact(peer).id).state == Control::Fate::State::alive)
      link->inspect();
  }
  for (const Awaited& awaited : executor_.awaited()) {
    awaited.link->inspect();
    std::string what = fmt::format("to {} rank {} over {}", awaited.sending() ? "send to" : "receive from",
                                   awaited.link->peer(), name_of(awaited.link->transport()));
    if (awaited.operation != nullptr) what += " at " + place_of(plan, *awaited.operation);
    stall.waits.push_back({awaited.link->peer(), std::move(what)});
  }
  return stall;
}

void Group::fail_with_current_exception(const Program* program) {
  try {
    throw;
  } catch (const LinkFault& fault) {
    fail(program == nullptr ? Error(fault) : watchdog_.explain(fault, *program));
  } catch (const Error& error) {
    fail(error);
  } catch (const std::bad_alloc&) {
    fail(Error(Cause::resource, "out of memory"));
  } catch (const std::exception& error) {
    fail(Error(Cause::argument, fmt::format("a callback threw: {}", error.what())));
  } catch (...) {
    fail(Error(Cause::argument, "a callback threw"));
  }
}

void Group::abort(const Error& reason) {
  const std::unique_lock lock = hold();
  fail(reason);
}

void Group::throw_if_failed() {
  const std::unique_lock lock = hold();
  if (failure_) throw_failure();
}

void Group::fail(const Error& error) {
  if (failure_) return;
  failure_ = error;
  busy_.store(true, std::memory_order_relaxed);
  const bool concerns_all =
      error.cause() == Cause::mismatch || error.cause() == Cause::timeout || error.cause() == Cause::peer;
  endpoint_->control().announce_failure(
      members_.group, concerns_all ? error
                                   : Error(Cause::peer, fmt::format("{} failed: {}", members_.name_of(rank()),
                                                                    error.what())));
  if (trace_) trace_->end_call(error.what());
  // Links go first: only then can no peer write to the callers' buffers.
  armed_.clear();
  links_.close();
  executor_.release();
  for (Request* request : queue_) request->state.store(Request::State::failed, std::memory_order_release);
  empty_queue();
}

void Group::empty_queue() {
  queue_.clear();
  idle_since_.reset();
  if (std::exchange(listed_, false)) endpoint_->progress().remove(*this);
}

void Group::throw_failure() const { throw Error(failure_.value()); }

Traffic Group::traffic() {
  const std::unique_lock lock = hold();
  Traffic traffic;
  for (const auto& [peer, link] : links_.ready()) link->add_traffic(traffic);
  return traffic;
}

std::map<int, Transport> Group::transports() {
  const std::unique_lock lock = hold();
  std::map<int, Transport> transports;
  for (const auto& [peer, link] : links_.ready()) {
    if (peer != rank()) transports[peer] = link->transport();
  }
  return transports;
}

}  // namespace tutti::runtime
