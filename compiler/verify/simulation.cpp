#include "compiler/verify/simulation.hpp"

#include <numeric>

#include "compiler/verify/lengths.hpp"

namespace tutti::compiler {
namespace {

struct Send {
  int rank;
  std::uint32_t transfer;
};

/// All sends, by receiver, then by sender, then in written order.
struct SendsByReceiver {
  std::vector<Send> sends;
  std::vector<std::size_t> ends;

  explicit SendsByReceiver(std::span<const SimulatedRank> ranks) : ends(ranks.size()) {
    const auto for_each_send = [&](auto visit) {
      for (const SimulatedRank& rank : ranks) {
        const std::vector<Transfer>& transfers = rank.schedule->transfers;
        for (std::uint32_t i = 0; i < transfers.size(); ++i) {
          if (transfers[i].action == Action::send) visit(transfers[i].peer, Send{rank.schedule->rank, i});
        }
      }
    };
    for_each_send([&](int receiver, Send /*send*/) { ++ends[receiver]; });
    sends.resize(std::accumulate(ends.begin(), ends.end(), std::size_t{0}));
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), std::size_t{0});
    for_each_send([&](int receiver, Send send) { sends[ends[receiver]++] = send; });
  }
};

bool must_be_heard(const Schedule& schedule) {
  if (schedule.kind == dsl::Kind::fanout) return schedule.rank == schedule.root;
  return schedule.kind == dsl::Kind::barrier || schedule.kind == dsl::Kind::fanin;
}

}  // namespace

Simulation::Simulation(const std::vector<Schedule>& schedules, Meter& meter)
    : terms_(schedules.front(), meter),
      rank_sets_(schedules.front().size, meter),
      allows_uneven_(applicable_properties(schedules.front().kind).uneven) {
  ranks_.reserve(schedules.size());
  for (const Schedule& schedule : schedules) add_rank(schedule);
  pair_messages();
  for (; !ready_.empty(); ready_.pop_front()) advance(ready_.front());
  const auto is_finished = [](const SimulatedRank& rank) { return rank.memory.finished(); };
  if (!std::all_of(ranks_.begin(), ranks_.end(), is_finished)) throw explain_stall(ranks_);
}

void Simulation::add_rank(const Schedule& schedule) {
  check_races(schedule);
  allows_uneven_ = allows_uneven_ && RowLengths(schedule).local_transfers_match();
  SimulatedRank& rank = ranks_.emplace_back(SimulatedRank{&schedule, RankMemory(schedule, terms_)});
  rank.messages.reserve(schedule.transfers.size());
  std::uint32_t traffic = 0;
  for (const Transfer& transfer : schedule.transfers) {
    rank.messages.push_back({.traffic_at = traffic});
    traffic += static_cast<std::uint32_t>(message_blocks(transfer));
  }
  rank.traffic.resize(traffic);
  if (must_be_heard(schedule)) rank.heard = rank.hearing = rank_sets_.only(schedule.rank);
  ready_.push_back(schedule.rank);
}

void Simulation::pair_messages() {
  const SendsByReceiver table(ranks_);
  std::vector<std::size_t> next_from(ranks_.size());
  std::size_t first = 0;
  for (SimulatedRank& receiver : ranks_) {
    const std::size_t end = table.ends[receiver.schedule->rank];
    for (std::size_t i = end; i-- > first;) next_from[table.sends[i].rank] = i;
    for (std::uint32_t i = 0; i < receiver.messages.size(); ++i) {
      const Transfer& transfer = receiver.schedule->transfers[i];
      if (!is_message(transfer.action) || transfer.action == Action::send) continue;
      std::size_t& next = next_from[transfer.peer];
      if (next < first || next >= end || table.sends[next].rank != transfer.peer) continue;
      const std::uint32_t send = table.sends[next++].transfer;
      receiver.messages[i].other_half = send;
      ranks_[transfer.peer].messages[send].other_half = i;
    }
    first = end;
  }
}

/// Ends the rank's step, if one has begun, and begins the next.
void Simulation::advance(int rank) {
  SimulatedRank& self = ranks_[rank];
  self.memory.end_step(self.traffic);
  self.heard = self.hearing;
  if (self.memory.finished()) return;
  self.memory.begin_step(self.traffic);
  open_step(rank);
}

void Simulation::open_step(int rank) {
  SimulatedRank& self = ranks_[rank];
  // The extra count keeps the step from ending before all its messages are open.
  self.open_messages = 1;
  for (std::size_t i = self.memory.first(); i < self.memory.end(); ++i) {
    const Transfer& transfer = self.schedule->transfers[i];
    if (!is_message(transfer.action)) continue;
    self.messages[i].is_open = true;
    ++self.open_messages;
    const std::uint32_t other = self.messages[i].other_half;
    if (other == TransferState::no_other_half || !ranks_[transfer.peer].messages[other].is_open) continue;
    if (transfer.action == Action::send) {
      meet(rank, i, transfer.peer, other);
    } else {
      meet(transfer.peer, other, rank, i);
    }
  }
  if (--self.open_messages == 0) ready_.push_back(rank);
}

void Simulation::meet(int sender, std::size_t send, int receiver, std::size_t receive) {
  SimulatedRank& from = ranks_[sender];
  SimulatedRank& to = ranks_[receiver];
  const Blocks& sent = from.schedule->transfers[send].from;
  const Blocks& stored = to.schedule->transfers[receive].to;
  const std::int64_t count = block_count(sent);
  if (count != block_count(stored) || piece_mismatch(sent, stored, to.schedule->pieces)) {
    throw explain_mismatch(*from.schedule, send, *to.schedule, receive);
  }
  allows_uneven_ = allows_uneven_ && RowLengths(*from.schedule).match(sent, RowLengths(*to.schedule), stored);

  std::copy_n(from.traffic.begin() + from.messages[send].traffic_at, count,
              to.traffic.begin() + to.messages[receive].traffic_at);
  to.hearing = rank_sets_.merge(to.hearing, from.heard);
  from.messages[send].is_open = false;
  to.messages[receive].is_open = false;
  if (--from.open_messages == 0) ready_.push_back(sender);
  if (--to.open_messages == 0) ready_.push_back(receiver);
}

}  // namespace tutti::compiler
