#include "runtime/bindings/python/shared_communicator.hpp"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <map>
#include <thread>

namespace tutti::python {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration polling_interval = 1ms;

/// Never destroyed, since Python may free a communicator after the statics have gone.
auto& all_communicators() {
  static auto& all = *new std::map<SharedCommunicator*, std::weak_ptr<SharedCommunicator>>;
  return all;
}

}  // namespace

SharedCommunicator::SharedCommunicator(Communicator communicator)
    : rank_(communicator.rank()), size_(communicator.size()), communicator_(std::move(communicator)) {}

std::shared_ptr<SharedCommunicator> SharedCommunicator::make(Communicator communicator, Seconds timeout) {
  const auto destroy = [](SharedCommunicator* shared) {
    all_communicators().erase(shared);
    if (shared->origin_.is_inherited()) return;
    // The last reference may go while an exception is on its way.
    const py::error_scope pending_exception;
    shared->drain(Clock::now() + time_to_drain);
    delete shared;
  };
  std::shared_ptr<SharedCommunicator> shared(new SharedCommunicator(std::move(communicator)), destroy);
  shared->limits_.set_timeout(timeout);
  all_communicators()[shared.get()] = shared;
  return shared;
}

void SharedCommunicator::drain_all() {
  const auto deadline = Clock::now() + time_to_drain;
  for (const auto& [address, reference] : std::map(all_communicators())) {
    const std::shared_ptr<SharedCommunicator> shared = reference.lock();
    if (shared && !shared->origin_.is_inherited()) shared->drain(deadline);
  }
}

std::unique_lock<std::timed_mutex> SharedCommunicator::take_turn() {
  std::unique_lock turn(turn_, std::try_to_lock);
  while (!turn && !turn.try_lock_for(polling_interval)) Wait::check();
  return turn;
}

Communicator& SharedCommunicator::open_communicator() {
  if (!communicator_) throw Error(Cause::argument, "the communicator is closed");
  return *communicator_;
}

Communicator SharedCommunicator::subgroup(std::span<const int> ranks, std::string_view name) {
  std::optional<Communicator> made;
  in_library([&] {
    const std::lock_guard lock(closing_);
    made = open_communicator().subgroup(ranks, name);
  });
  return std::move(*made);
}

std::shared_ptr<KeptCall> SharedCommunicator::start(std::unique_ptr<Operands> operands) {
  // Nobody will ever test a request that has been dropped.
  while (!in_flight_.empty() && in_flight_.front().use_count() == 1) {
    const std::shared_ptr<KeptCall> oldest = in_flight_.front();
    if (!has_ended(*oldest)) break;
  }
  auto call = std::make_shared<KeptCall>(KeptCall{.operands = std::move(operands)});
  use([&](Communicator& communicator) { call->started = communicator.start(call->operands->call()); });
  put_in_flight(call);
  return call;
}

std::shared_ptr<KeptCall> SharedCommunicator::persistent(std::unique_ptr<Operands> operands) {
  auto call = std::make_shared<KeptCall>(KeptCall{.operands = std::move(operands)});
  use([&](Communicator& communicator) {
    call->persistent = communicator.persistent(call->operands->call());
  });
  return call;
}

void SharedCommunicator::restart(const std::shared_ptr<KeptCall>& call) {
  use([&](Communicator&) { call->persistent->start(); });
  put_in_flight(call);
}

void SharedCommunicator::put_in_flight(const std::shared_ptr<KeptCall>& call) {
  if (!std::exchange(call->in_flight, true)) in_flight_.push_back(call);
}

/// The caller must hold a reference to the call.
void SharedCommunicator::retire(KeptCall& call) {
  if (!std::exchange(call.in_flight, false)) return;
  in_flight_.erase(std::ranges::find(in_flight_, &call, &std::shared_ptr<KeptCall>::get));
  // Last, because freeing an array may run any Python code.
  if (!call.persistent) call.operands.reset();
}

bool SharedCommunicator::test(KeptCall& call) {
  bool done = false;
  in_library([&] { done = call.request().test(); });
  if (done) retire(call);
  return done;
}

void SharedCommunicator::wait(KeptCall& call) {
  in_library([&] { call.request().wait(); });
  retire(call);
}

/// A call that has failed has ended too, and the communicator's next call will say why.
bool SharedCommunicator::has_ended(KeptCall& call) {
  if (origin_.is_inherited() || Wait::is_inside(limits_)) return false;
  bool ended = true;
  without_gil([&] {
    try {
      ended = call.request().test();
    } catch (const Error&) {
      ended = true;
    }
  });
  if (ended) retire(call);
  return ended;
}

void SharedCommunicator::drain(std::chrono::time_point<Clock, Seconds> deadline) {
  while (!in_flight_.empty()) {
    const std::shared_ptr<KeptCall> oldest = in_flight_.front();
    if (has_ended(*oldest)) continue;
    if (Clock::now() > deadline) abort("the communicator was closed while a call was pending");
    without_gil([] { std::this_thread::sleep_for(polling_interval); });
  }
}

void SharedCommunicator::abort(const std::string& reason) {
  if (origin_.is_inherited()) return;
  limits_.stop(reason);
  // The wait that a signal handler has interrupted fails the communicator when the handler returns.
  if (Wait::is_inside(limits_)) return;
  without_gil([&] {
    const std::lock_guard turn(turn_);
    if (communicator_) communicator_->abort(reason);
  });
}

void SharedCommunicator::close(Seconds patience) {
  if (!(patience >= Seconds{})) throw Error(Cause::argument, "the time-out of close must not be negative");
  if (origin_.is_inherited()) return;
  if (!Wait::is_inside(limits_)) drain(Clock::now() + patience);
  limits_.stop("the communicator was closed while a call was pending");
  if (Wait::is_inside(limits_)) return;
  without_gil([&] {
    const std::lock_guard turn(turn_);
    const std::lock_guard lock(closing_);
    communicator_.reset();
  });
}

}  // namespace tutti::python
