#include "runtime/group/call_runner.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/transport/short_bytes.hpp"

namespace tutti::runtime {
namespace {

/// Nothing wakes a rank when a verbs link has proved itself.
constexpr Clock::duration connecting_sleep = std::chrono::milliseconds{1};

/// A rank that only prepares a call disagrees with one that makes it.
Signature preparation_of(Signature call) {
  compiler::Wording wording = *call.wording;
  wording.before.insert(0, "prepare ");
  call.wording = &intern(std::move(wording));
  return call;
}

}  // namespace

CallRunner::CallRunner(Endpoint& endpoint, const Members& members, Control::Record& record)
    : executor_(endpoint.scratch_pool()),
      record_(record),
      endpoint_(endpoint),
      members_(members),
      links_(endpoint, members) {
  if (const std::shared_ptr<TraceFile>& file = endpoint.trace_file()) {
    const int job_rank = members.places.empty() ? members.rank : members.places[members.rank];
    trace_ = std::make_unique<Trace>(file, members.group, job_rank, members.rank, members.size());
  }
}

bool CallRunner::connect(const Request& request) {
  Program& program = *request.program;
  if (phase_ == Phase::idle) {
    record(program, request.only_connect ? preparation_of(program.signature()) : program.signature());
    phase_ = Phase::connecting;
  }
  return program.attached() || try_to_attach(program);
}

bool CallRunner::try_to_attach(Program& program) {
  if (program.tasks() != nullptr || !links_.connect(program.peers())) return false;
  links_.attach(program);
  executor_.reserve(program);
  return true;
}

bool CallRunner::advance(const Request& request) {
  Program& program = *request.program;
  if (!is_running() && !connect(request)) return program.tasks() != nullptr && advance_offloaded(request);
  if (!is_running() && !request.only_connect) {
    const std::uint64_t number = record_.history.calls_started() - 1;
    executor_.begin(program, request.input, request.output, number, request.persistent);
    if (trace_) trace_->begin_call(program, number);
    phase_ = Phase::running;
  }
  try {
    if (is_running() && !advance_steps()) return false;
  } catch (const LinkFault& fault) {
    if (!accept_short_row(fault, program, request.short_rows)) throw;
    return false;
  }
  program.restore_receives();
  phase_ = Phase::idle;
  return true;
}

bool CallRunner::post(const std::deque<Request*>& queue) {
  if (queue.back()->program->tasks() == nullptr || queue.front()->program->tasks() == nullptr) return false;
  connect(*queue.front());
  const std::size_t earlier = queue.size() - 1;
  return offloader_->post(*queue.back(), record_.history.calls_started() - 1 + earlier, earlier);
}

/// To the rest of the runner, an offloaded call is connecting until it is done.
bool CallRunner::advance_offloaded(const Request& request) {
  if (!offloader_->advance(request, record_.history.calls_started() - 1)) return false;
  phase_ = Phase::idle;
  return true;
}

bool CallRunner::advance_steps() {
  if (!trace_) return executor_.advance();
  if (!executor_.advance_observed([this] { trace_->end_step(); })) return false;
  trace_->end_call();
  return true;
}

/// A link reports a message of another length before it takes any of it. If that message is a whole row that
/// goes straight to the output, the receive can shrink to fit.
bool CallRunner::accept_short_row(const LinkFault& fault, Program& program,
                                  std::vector<ShortRow>* short_rows) {
  if (short_rows == nullptr || !fault.sent_bytes() || program.plan().pieces != 1) return false;
  for (const Awaited& awaited : executor_.awaited()) {
    if (awaited.sending() || awaited.link->peer() != fault.peer()) continue;
    const auto index = static_cast<std::size_t>(awaited.operation - program.plan().operations.data());
    const engine::Operation& receive = program.operations()[index];
    const bool is_row = receive.part_count == 1 && receive.part.form == Form::store &&
                        receive.part.target_buffer == engine::output_buffer;
    const std::uint64_t sent = *fault.sent_bytes();
    if (!is_row || sent >= receive.bytes) return false;
    program.shorten_receive(index, sent, short_bytes(receive.transport, endpoint_.settings()));
    short_rows->push_back({fault.peer(), sent});
    return true;
  }
  return false;
}

Stall CallRunner::describe_stall(const Program& program) {
  const Plan& plan = program.plan();
  Stall stall{program.signature(), {}, program.skips_idle_peers()};
  if (program.tasks() != nullptr) {
    stall.waits = offloader_->waits(program);
    return stall;
  }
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
        endpoint_.control().fate_of(members_.contact(peer).id).state == Control::Fate::State::alive)
      link->inspect();
  }
  for (const Awaited& awaited : executor_.awaited()) {
    awaited.link->inspect();
    std::string what = fmt::format("to {} rank {} over {}", awaited.sending() ? "send to" : "receive from",
                                   awaited.link->peer(), name_of(awaited.link->transport()));
    if (awaited.operation != nullptr) what += " at " + place_of(plan, *awaited.operation);
    stall.waits.push_back({awaited.link->peer(), std::move(what), awaited.link->transport()});
  }
  return stall;
}

void CallRunner::arm(Wakeups& wakeups) {
  if (!is_running()) {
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

void CallRunner::disarm() {
  for (Link* link : armed_) link->disarm();
  armed_.clear();
}

void CallRunner::abandon(const Error& reason) {
  if (trace_) trace_->end_call(reason.what());
  // Links go first: only then can no peer write to the callers' buffers.
  armed_.clear();
  offloader_.reset();
  links_.close();
  executor_.release();
}

}  // namespace tutti::runtime
