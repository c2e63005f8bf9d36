#include "compiler/import/order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

namespace tutti::msccl {
namespace {

using dsl::Code;

/// A longer cycle is cut short.
constexpr std::size_t most_notes = 8;

std::vector<int> steps_that(const Algorithm& algorithm, const ThreadBlock& block, bool StepType::* does) {
  std::vector<int> steps;
  for (int step = block.first_step; step < block.end_step; ++step) {
    if (algorithm.steps[step].type->*does) steps.push_back(step);
  }
  return steps;
}

}  // namespace

Order::Order(const Algorithm& algorithm) : algorithm_(algorithm), causes_(algorithm.steps.size()) {
  find_dependencies();
  find_connections();
  for (const Connection& connection : connections_) pair_messages(connection);
  sequence_ = run(std::vector<int>(causes_.size(), nobody));
  if (sequence_.size() != causes_.size()) fail_with_cycle();
}

void Order::find_dependencies() {
  // For each step, the first from there on in its block that announces its end.
  std::vector<int> announcer(causes_.size(), nobody);
  for (const ThreadBlock& block : algorithm_.blocks) {
    int next = nobody;
    for (int step = block.end_step - 1; step >= block.first_step; --step) {
      if (algorithm_.steps[step].announces) next = step;
      announcer[step] = next;
      if (step != block.first_step) causes_[step].previous = step - 1;
    }
  }
  for (int index = 0; index < std::ssize(causes_); ++index) {
    const Step& step = algorithm_.steps[index];
    if (step.awaited_block == nobody) continue;
    const std::string waits =
        fmt::format("this step waits for step {} of tb {}", step.awaited_step, step.awaited_block);
    const Gpu& gpu = algorithm_.gpus[algorithm_.block_of(index).gpu];
    if (step.awaited_block >= std::ssize(gpu.blocks))
      fail(Code::range, step.place, waits + ", and its gpu has no such tb");
    const ThreadBlock& block = algorithm_.blocks[gpu.blocks[step.awaited_block]];
    const int awaited = block.first_step + step.awaited_step;
    if (awaited < block.first_step || awaited >= block.end_step)
      fail(Code::range, step.place, waits + ", which has no such step",
           {remark_at(block.place, "this is that tb")});
    if (announcer[awaited] == nobody) {
      fail(Code::deadlock, step.place,
           waits + " for ever, since neither that step nor a later one has hasdep=\"1\"",
           {remark_at(algorithm_.steps[awaited].place, "this is that step")});
    }
    causes_[index].dependency = announcer[awaited];
  }
}

void Order::find_connections() {
  // By sender, receiver and channel.
  std::map<std::tuple<int, int, int>, Connection> connections;
  const auto take_end = [&](std::vector<int>& end, const ThreadBlock& block, bool StepType::* does) {
    std::vector<int> steps = steps_that(algorithm_, block, does);
    if (steps.empty()) return;
    if (!end.empty()) {
      fail(Code::race, block.place, "two thread blocks use one connection, so its messages have no order",
           {remark_at(algorithm_.block_of(end.front()).place, "this one has the same peer and channel")});
    }
    end = std::move(steps);
  };
  for (const ThreadBlock& block : algorithm_.blocks) {
    take_end(connections[{block.gpu, block.sends_to, block.channel}].sends, block, &StepType::sends);
    take_end(connections[{block.receives_from, block.gpu, block.channel}].receives, block,
             &StepType::receives);
  }
  for (auto& [ends, connection] : connections) connections_.push_back(std::move(connection));
}

void Order::pair_messages(const Connection& connection) {
  const auto& [sends, receives] = connection;
  const std::size_t pairs = std::min(sends.size(), receives.size());
  for (std::size_t k = 0; k < pairs; ++k) {
    const Step& send = algorithm_.steps[sends[k]];
    const Step& receive = algorithm_.steps[receives[k]];
    if (send.count != receive.count) {
      fail(Code::mismatch, receive.place,
           fmt::format("this step receives with cnt=\"{}\", but its message is sent with cnt=\"{}\"",
                       receive.count, send.count),
           {remark_at(send.place, "it is sent here")});
    }
    causes_[receives[k]].sender = sends[k];
  }
  if (sends.size() == receives.size()) return;
  const bool too_many_sends = sends.size() > receives.size();
  const int lone = (too_many_sends ? sends : receives)[pairs];
  const ThreadBlock& block = algorithm_.block_of(lone);
  std::vector<dsl::Remark> notes;
  if (pairs != 0)
    notes.push_back(remark_at(algorithm_.block_of((too_many_sends ? receives : sends)[0]).place,
                              "this tb is the other end"));
  fail(Code::unmatched, algorithm_.steps[lone].place,
       fmt::format("{}: from gpu {} to gpu {} on channel {}, the sends number {} and the receives {}",
                   too_many_sends ? "nothing receives this message" : "this step waits for ever",
                   too_many_sends ? block.gpu : block.receives_from,
                   too_many_sends ? block.sends_to : block.gpu, block.channel, sends.size(), receives.size()),
       std::move(notes));
}

std::vector<int> Order::run(const std::vector<int>& also_awaited) const {
  std::vector<std::vector<int>> waiters(causes_.size());
  std::vector<int> unfinished_causes(causes_.size());
  std::vector<int> finished;
  for (int step = 0; step < std::ssize(causes_); ++step) {
    const Causes& causes = causes_[step];
    for (const int cause : {causes.previous, causes.dependency, causes.sender, also_awaited[step]}) {
      if (cause == nobody) continue;
      waiters[cause].push_back(step);
      ++unfinished_causes[step];
    }
    if (unfinished_causes[step] == 0) finished.push_back(step);
  }
  for (std::size_t next = 0; next < finished.size(); ++next) {
    for (const int waiter : waiters[finished[next]]) {
      if (--unfinished_causes[waiter] == 0) finished.push_back(waiter);
    }
  }
  return finished;
}

int Order::slots_needed() const {
  const auto hangs_with = [&](std::size_t slots) {
    std::vector<int> frees_the_slot(causes_.size(), nobody);
    for (const auto& [sends, receives] : connections_) {
      for (std::size_t k = slots; k < sends.size(); ++k) frees_the_slot[sends[k]] = receives[k - slots];
    }
    return run(frees_the_slot).size() != causes_.size();
  };
  std::size_t longest = 0;
  for (const Connection& connection : connections_) longest = std::max(longest, connection.sends.size());
  const auto choices = std::views::iota(std::size_t{0}, longest + 1);
  return static_cast<int>(*std::ranges::partition_point(choices, hangs_with));
}

void Order::fail_with_cycle() const {
  std::vector<bool> stuck(causes_.size(), true);
  for (const int step : sequence_) stuck[step] = false;
  // Every stuck step has a stuck cause, so following those must come round.
  const auto stuck_cause_of = [&](int step) {
    const std::array<int, 3> causes = causes_[step].all();
    return *std::ranges::find_if(causes, [&](int cause) { return cause != nobody && stuck[cause]; });
  };
  std::vector<bool> seen(causes_.size());
  auto start = static_cast<int>(std::find(stuck.begin(), stuck.end(), true) - stuck.begin());
  for (; !seen[start]; start = stuck_cause_of(start)) seen[start] = true;

  // Only the steps at which thread blocks stand still are worth showing.
  std::vector<dsl::Remark> waits;
  int step = start;
  do {
    const int cause = stuck_cause_of(step);
    if (cause != causes_[step].previous && waits.size() <= most_notes) {
      const Place& place = algorithm_.steps[step].place;
      const ThreadBlock& block = algorithm_.block_of(step);
      waits.push_back(remark_at(
          place, fmt::format("tb {} of gpu {} waits here for {} at line {}", block.id, block.gpu,
                             cause == causes_[step].sender ? "the message that is sent" : "the step",
                             algorithm_.steps[cause].place.line)));
    }
    step = cause;
  } while (step != start);
  dsl::Remark first = std::move(waits.front());
  first.message = "steps wait for each other in a circle: " + first.message;
  throw dsl::Error({Code::deadlock, std::move(first), {waits.begin() + 1, waits.end()}});
}

}  // namespace tutti::msccl
