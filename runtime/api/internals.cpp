#include "runtime/api/internals.hpp"

#include "runtime/api/request_state.hpp"

namespace tutti::api {

Context Internals::make_context(Context::Options options, Job::Adjustment adjust) {
  Context context{Context::Options{}};
  context.job_ = std::make_shared<Job>(std::move(options), std::move(adjust));
  return context;
}

void Internals::set_engine_policy(const Communicator& communicator, Engines::Policy policy) {
  communicator.caller_->job().engines().set_policy(policy);
}

runtime::Endpoint& Internals::endpoint(const Communicator& communicator) {
  return *communicator.caller_->group().endpoint();
}

const runtime::Members& Internals::members(const Communicator& communicator) {
  return communicator.caller_->group().members();
}

runtime::Traffic Internals::traffic(const Communicator& communicator) {
  return communicator.caller_->group().traffic();
}

std::map<int, runtime::Transport> Internals::transports(const Communicator& communicator) {
  return communicator.caller_->group().transports();
}

const compiler::Program& Internals::last_program(const Communicator& communicator) {
  return *communicator.caller_->last()->program;
}

const SharedAlgorithm& Internals::last_algorithm(const Communicator& communicator) {
  return communicator.caller_->last()->recipe->choice.algorithm;
}

Compilation Internals::last_compilation(const Communicator& communicator) {
  return communicator.caller_->job().engines().last_compilation();
}

bool Internals::last_ran(const Communicator& communicator, const Schedule& schedule) {
  const Binding* last = communicator.caller_->last();
  return last != nullptr && last->recipe->choice.algorithm == schedule.algorithm_;
}

bool Internals::is_pending(const Request& request) {
  return request.state_ != nullptr && request.state_->request.pending();
}

}  // namespace tutti::api
