#include "runtime/engine/lookahead.hpp"

#include <tutti/routed.hpp>

namespace tutti::runtime {

void Lookahead::find_links(const Program& program) {
  const Plan& plan = program.plan();
  by_peer_.assign(plan.peers.size(), nullptr);
  links_.clear();
  for (std::size_t i = 0; i < plan.operations.size(); ++i) {
    PlanningLink* link = planning_link_of(program.operations()[i]);
    if (link != nullptr && std::exchange(by_peer_[plan.operations[i].link], link) == nullptr)
      links_.push_back(link);
  }
}

void Lookahead::reserve(const Program& program) {
  find_links(program);
  if (links_.empty()) return;
  const Plan& plan = program.plan();
  for (std::size_t i = 0; i < plan.operations.size(); ++i) {
    const engine::Operation& operation = program.operations()[i];
    if (PlanningLink* link = planning_link_of(operation))
      link->count_message(plan.operations[i].step, operation.bytes,
                          plan.operations[i].opcode == Opcode::send);
  }
  for (PlanningLink* link : links_) link->make_room(links_.size());
}

void Lookahead::begin(engine::Call& call, const Program& program, std::uint64_t number) {
  find_links(program);
  call.oldest_loan = 0;
  for (PlanningLink* link : links_) link->begin_call(call, program, number);
  const Plan& plan = program.plan();
  for (std::size_t i = 0; i < plan.operations.size(); ++i) {
    const engine::Operation& operation = program.operations()[i];
    engine::Route& route = *operation.route;
    route.lends = false;
    route.moved = 0;
    if (route.is_long)
      planning_link_of(operation)->add_long_message(operation, plan.operations[i].opcode == Opcode::send);
  }
  granting_ = links_;
}

void Lookahead::grant() {
  std::erase_if(granting_, [](PlanningLink* link) { return !link->grant_ahead(); });
}

const engine::Operation* Lookahead::unacknowledged_send(engine::Call& call) {
  const auto done = static_cast<std::uint32_t>(call.next - call.operations);
  return engine::sources_are_free(call, done) ? nullptr : call.operations + call.oldest_loan;
}

bool Lookahead::finish(engine::Call& call) {
  if (unacknowledged_send(call) != nullptr) return false;
  for (PlanningLink* link : links_) link->end_call(links_.size());
  links_.clear();
  granting_.clear();
  return true;
}

}  // namespace tutti::runtime
