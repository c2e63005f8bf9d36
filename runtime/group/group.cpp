#include "runtime/group/group.hpp"

#include <fmt/format.h>

namespace tutti::runtime {
namespace {

/// A blocking call looks this often before it first reads the clock.
constexpr int quick_spins = 200;
/// How long compiled code may wait for one transfer before the step's others get their turn.
constexpr Clock::duration relief_time = std::chrono::microseconds{200};
constexpr Clock::duration wait_time_at_exit = std::chrono::seconds{2};

}  // namespace

Group::Group(std::shared_ptr<Endpoint> endpoint, Members members)
    : spins_(members.crowded_here ? 0 : quick_spins),
      poller_(endpoint->poller()),
      endpoint_(std::move(endpoint)),
      members_(std::move(members)),
      record_(endpoint_->control().join(members_.group, members_.lineage.serial(), members_.size())),
      runner_(*endpoint_, members_, record_),
      watchdog_(*endpoint_, members_, record_) {
  busy_.store(runner_.is_traced(), std::memory_order_relaxed);
  // A ring of control connections, so that some rank notices any death and the news reaches all.
  if (size() > 1) endpoint_->control().watch(members_.contact((rank() + 1) % size()));
}

Group::~Group() {
  const Lock lock = lock_.take();
  if (!queue_.empty()) fail(Error(Cause::argument, "the group was freed while a call was pending"));
  endpoint_->control().leave(members_.group, runner_.links().close());
}

void Group::run(Program& program, const void* input, void* output, bool persistent) {
  if (poller_.has_groups()) [[unlikely]]
    poller_.advance_groups(nullptr);
  const bool must_queue = busy_.load(std::memory_order_acquire);
  try {
    if (!must_queue && runner_.run_briefly(program, input, output, persistent, short_rows_, spins_))
        [[likely]]
      return;
  } catch (...) {
    const Lock lock = lock_.take();
    handle_current_exception();
  }
  Request request{.program = &program,
                  .input = input,
                  .output = output,
                  .persistent = persistent,
                  .short_rows = short_rows_};
  run_queued(request);
}

void Group::connect(Program& program) {
  Request request{.program = &program, .only_connect = true};
  run_queued(request);
}

void Group::run_queued(Request& request) {
  // From before it is queued, so that the progress thread never computes a blocking call's operator.
  const Waiter waiter(*this);
  {
    const Lock lock = lock_.take();
    enqueue(request);
    advance(nullptr);
  }
  await(request, waiter);
}

void Group::enqueue(Request& request) {
  if (failure_) throw_failure();
  queue_.push_back(&request);
  request.state.store(Request::State::pending, std::memory_order_relaxed);
  busy_.store(true, std::memory_order_relaxed);
}

void Group::set_offloader(std::unique_ptr<Offloader> offloader) {
  const Lock lock = lock_.take();
  runner_.set_offloader(std::move(offloader));
}

void Group::start(Request& request) {
  const Lock lock = lock_.take();
  enqueue(request);
  if (fault_) return leave_to_poller(ProgressThread::Urgency::now);
  try {
    // A call that the network card has needs no thread.
    if (runner_.post(queue_)) return note_pending_calls();
    // Long transfers are left to the progress thread, as the caller has better things to do.
    const bool is_short = runner_.connect(*queue_.front()) && !queue_.front()->program->has_long_step();
    if (is_short || !poller_.uses_thread()) run_queue();
    if (queue_.empty()) return note_empty_queue();
    leave_to_poller(is_short ? ProgressThread::Urgency::soon : ProgressThread::Urgency::now);
  } catch (...) {
    handle_current_exception();
    if (!failure_) leave_to_poller(ProgressThread::Urgency::now);
  }
}

void Group::leave_to_poller(ProgressThread::Urgency urgency) try {
  note_pending_calls();
  poller_.ask_thread(urgency);
} catch (...) {
  handle_current_exception();
}

bool Group::test(Request& request) {
  if (request.pending()) {
    // The thread that has the group may be the progress thread, and may be waiting for this CPU.
    const Lock lock = lock_.try_take();
    lock ? static_cast<void>(advance(nullptr, true)) : std::this_thread::yield();
  }
  if (request.pending()) {
    poller_.advance_groups(nullptr, this);
    poller_.call_idle_hook();
    return false;
  }
  wait(request);
  return true;
}

void Group::wait(Request& request) {
  // The request may be done at the first look, and the other started calls must advance even so.
  if (poller_.has_groups()) poller_.advance_groups(nullptr, request.pending() ? this : nullptr);
  if (request.state.load(std::memory_order_acquire) != Request::State::done) await(request, Waiter(*this));
}

void Group::await(const Request& request, const Waiter& waiter) {
  try {
    Wakeups own_wakeups;
    if (request.pending()) poller_.wait(*this, request, waiter.is_first ? wakeups_ : own_wakeups);
  } catch (...) {
    const Lock lock = lock_.take();
    handle_current_exception();
  }
  if (request.state.load(std::memory_order_acquire) == Request::State::failed) throw_failure();
}

Clock::duration Group::advance(Wakeups* wakeups, bool is_tested) try {
  // Another thread may have finished the last call, and the next one then runs without the lock.
  if (queue_.empty()) return {};
  if (fault_) return await_explanation(wakeups);
  if (wakeups != nullptr) runner_.arm(*wakeups);
  run_queue();
  const Clock::duration idle =
      queue_.empty() ? Clock::duration{} : watch_for_stall(is_tested || waiters_ != 0);
  if (wakeups == nullptr || idle == Clock::duration{}) runner_.disarm();
  if (queue_.empty()) note_empty_queue();
  return idle;
} catch (...) {
  handle_current_exception();
  return {};
}

void Group::run_queue() {
  while (!queue_.empty() && runner_.advance(*queue_.front())) {
    queue_.front()->state.store(Request::State::done, std::memory_order_release);
    // A lone call leaves from the back, so that the deque does not creep on into newly allocated blocks.
    queue_.size() == 1 ? queue_.pop_back() : queue_.pop_front();
    idle_timer_.reset();
  }
}

void Group::note_pending_calls() {
  if (!std::exchange(listed_, true)) poller_.add(*this);
}

void Group::note_empty_queue() {
  if (std::exchange(listed_, false)) poller_.remove(*this);
  busy_.store(runner_.is_traced() || failure_, std::memory_order_release);
}

Clock::duration Group::watch_for_stall(bool is_awaited) {
  const Clock::duration idle = idle_timer_.look(runner_.activity());
  if (idle == Clock::duration{}) watchdog_.reset();
  if (idle < relief_time) return idle;
  if (is_awaited) watchdog_.note_waiting();
  if (!runner_.note_stall() && watchdog_.is_due(idle))
    watchdog_.check(idle, runner_.describe_stall(*queue_.front()->program));
  return idle;
}

Clock::duration Group::await_explanation(Wakeups* wakeups) {
  const Clock::duration waited = idle_timer_.look(0);
  if (wakeups != nullptr) wakeups->doorbell = true;
  const std::optional<Error> cause = watchdog_.explain(*fault_, *queue_.front()->program, waited);
  if (cause) fail(*cause);
  return cause ? Clock::duration{} : waited;
}

void Group::handle_current_exception() {
  try {
    throw;
  } catch (const LinkFault& fault) {
    fault_ = fault;
    idle_timer_.reset();
    watchdog_.inquire(fault);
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

bool Group::can_be_freed() const { return !is_exiting() && waiters_ == 0 && !is_inherited(); }

void Group::wait_at_exit(const Request& request) noexcept {
  if (!request.pending() || is_inherited()) return;
  // If this thread holds the lock, no other will get it either.
  const Lock lock = lock_.try_briefly();
  if (!lock) return;
  const bool may_advance =
      waiters_ == 0 && poller_.is_usable_at_exit() && endpoint_->control().is_usable_at_exit();
  for (const auto deadline = Clock::now() + wait_time_at_exit;
       may_advance && !queue_.empty() && request.pending() && Clock::now() < deadline;) {
    if (advance(nullptr) > relief_time) std::this_thread::sleep_for(relief_time);
  }
  if (!request.pending()) return;
  // The calls stay pending, so that another thread that waits for one goes on waiting and throws nothing.
  queue_.clear();
  failure_ = Error(Cause::argument, "the process began to exit while a call was pending");
}

void Group::abort(const Error& reason) {
  const Lock lock = lock_.take();
  fail(reason);
}

void Group::throw_if_failed() {
  const Lock lock = lock_.take();
  if (failure_) throw_failure();
}

void Group::fail(const Error& error) {
  if (failure_) return;
  failure_ = error;
  const bool concerns_all =
      error.cause() == Cause::mismatch || error.cause() == Cause::timeout || error.cause() == Cause::peer;
  endpoint_->control().announce_failure(
      members_.group, concerns_all ? error
                                   : Error(Cause::peer, fmt::format("{} failed: {}", members_.name_of(rank()),
                                                                    error.what())));
  runner_.abandon(error);
  note_empty_queue();
  for (Request* request : queue_) request->state.store(Request::State::failed, std::memory_order_release);
  queue_.clear();
}

void Group::throw_failure() const { throw Error(failure_.value()); }

Traffic Group::traffic() {
  const Lock lock = lock_.take();
  Traffic traffic;
  for (const auto& [peer, link] : runner_.links().ready()) link->add_traffic(traffic);
  return traffic;
}

std::map<int, Transport> Group::transports() {
  const Lock lock = lock_.take();
  std::map<int, Transport> transports;
  for (const auto& [peer, link] : runner_.links().ready()) {
    if (peer != rank()) transports[peer] = link->transport();
  }
  return transports;
}

}  // namespace tutti::runtime
