// Puts into words why messages don't meet.
#include <fmt/core.h>

#include "compiler/verify/lengths.hpp"
#include "compiler/verify/simulation.hpp"

namespace tutti::compiler {
namespace {

constexpr std::size_t max_cycle_notes = 64;

std::string waiting_text(int rank, const Transfer& transfer) {
  const bool has_data = message_blocks(transfer) > 0;
  const char* aim = has_data ? "to receive from" : "for a signal from";
  if (transfer.action == Action::send) aim = has_data ? "to send to" : "to signal";
  return fmt::format("rank {} waits {} rank {}", rank, aim, transfer.peer);
}

Wait wait_at(const Schedule& schedule, std::size_t index) {
  const Transfer& transfer = schedule.transfers[index];
  return {schedule.rank, transfer.step,
          index,         transfer.action,
          transfer.peer, dsl::remark_at(*transfer.where, waiting_text(schedule.rank, transfer))};
}

/// How many of the transfers before `end` are sends to `peer`, or else receives from it.
std::int64_t count_messages(const Schedule& schedule, std::size_t end, int peer, bool sends) {
  const auto transfers = std::span(schedule.transfers).first(end);
  return std::count_if(transfers.begin(), transfers.end(), [&](const Transfer& transfer) {
    return transfer.peer == peer && (transfer.action == Action::send) == sends;
  });
}

Fault unmatched(const Schedule& waiter, std::size_t index, const Schedule& peer) {
  const Transfer& transfer = waiter.transfers[index];
  const bool sends = transfer.action == Action::send;
  const std::int64_t ours = count_messages(waiter, waiter.transfers.size(), peer.rank, sends);
  const std::int64_t theirs = count_messages(peer, peer.transfers.size(), waiter.rank, !sends);
  Fault fault(dsl::Code::unmatched, *transfer.where,
              fmt::format("{}, which has finished: rank {} sends {} to rank {}, which receives {}",
                          waiting_text(waiter.rank, transfer), sends ? waiter.rank : peer.rank,
                          counted(sends ? ours : theirs, "message"), sends ? peer.rank : waiter.rank,
                          sends ? theirs : ours),
              {waiter.rank, peer.rank});
  fault.failure().waits = {wait_at(waiter, index)};
  return fault;
}

/// Follows each rank's first open message. No rank on the way has finished, so the walk comes round.
std::vector<Wait> find_cycle(std::span<const SimulatedRank> ranks) {
  const auto first_open = [&](int rank) {
    std::size_t index = ranks[rank].memory.first();
    while (!ranks[rank].messages[index].is_open) ++index;
    return index;
  };
  int rank = 0;
  while (ranks[rank].memory.finished()) ++rank;
  std::vector<bool> seen(ranks.size());
  for (; !seen[rank]; rank = ranks[rank].schedule->transfers[first_open(rank)].peer) seen[rank] = true;
  std::vector<Wait> cycle;
  do {
    cycle.push_back(wait_at(*ranks[rank].schedule, first_open(rank)));
    rank = cycle.back().peer;
  } while (rank != cycle.front().rank);
  const auto by_rank = [](const Wait& a, const Wait& b) { return a.rank < b.rank; };
  std::rotate(cycle.begin(), std::min_element(cycle.begin(), cycle.end(), by_rank), cycle.end());
  return cycle;
}

std::string other_half_text(std::span<const SimulatedRank> ranks, const Wait& wait) {
  const std::uint32_t other = ranks[wait.rank].messages[wait.transfer].other_half;
  const char* verb = wait.action == Action::send ? "receives" : "sends";
  if (other == TransferState::no_other_half) return fmt::format(", which never {} it", verb);
  return fmt::format(", which {} it only later, on line {}", verb,
                     ranks[wait.peer].schedule->transfers[other].where->line);
}

Fault deadlock(std::span<const SimulatedRank> ranks) {
  std::vector<Wait> cycle = find_cycle(ranks);
  std::vector<int> members;
  std::vector<std::string> names;
  for (const Wait& wait : cycle) {
    members.push_back(wait.rank);
    names.push_back(std::to_string(wait.rank));
  }
  std::string message = cycle.size() == 1 ? fmt::format("rank {} waits for itself", names.front())
                                          : fmt::format("ranks {} wait for each other", listed(names));
  if (std::any_of(cycle.begin(), cycle.end(), [](const Wait& wait) { return wait.action == Action::send; })) {
    message += "; a send ends only when it is received, so put what must happen at once in one step";
  }
  const auto place = [&](const Wait& wait) {
    return ranks[wait.rank].schedule->transfers[wait.transfer].where;
  };
  Fault fault(dsl::Code::deadlock, *place(cycle.front()), message, members);
  for (const Wait& wait : std::span(cycle).first(std::min(cycle.size(), max_cycle_notes))) {
    fault.note(*place(wait), wait.remark.message + other_half_text(ranks, wait));
  }
  if (cycle.size() > max_cycle_notes) {
    fault.note(*place(cycle[max_cycle_notes]),
               fmt::format("and so on, through {} more", cycle.size() - max_cycle_notes));
  }
  fault.failure().waits = std::move(cycle);
  return fault;
}

}  // namespace

Fault explain_stall(std::span<const SimulatedRank> ranks) {
  for (const SimulatedRank& rank : ranks) {
    for (std::size_t i = rank.memory.first(); i < rank.memory.end(); ++i) {
      if (!rank.messages[i].is_open) continue;
      const SimulatedRank& peer = ranks[rank.schedule->transfers[i].peer];
      if (peer.memory.finished()) return unmatched(*rank.schedule, i, *peer.schedule);
    }
  }
  return deadlock(ranks);
}

Fault explain_mismatch(const Schedule& sender, std::size_t send, const Schedule& receiver,
                       std::size_t receive) {
  const Blocks& sent = sender.transfers[send].from;
  const Blocks& stored = receiver.transfers[receive].to;
  std::string given = sent.empty() ? "a signal" : counted(block_count(sent), "block");
  std::string expected = stored.empty() ? "a signal" : counted(block_count(stored), "block");
  const auto blocks = piece_mismatch(sent, stored, sender.pieces);
  if (blocks && block_count(sent) == block_count(stored)) {
    given =
        fmt::format("piece {} ({})", blocks->first.first % sender.pieces, block_name(sender, blocks->first));
    expected = fmt::format("piece {} ({})", blocks->second.first % sender.pieces,
                           block_name(receiver, blocks->second));
  }
  Fault fault(dsl::Code::mismatch, *sender.transfers[send].where,
              fmt::format("rank {} sends {} to rank {}, which expects {}", sender.rank, given, receiver.rank,
                          expected),
              {sender.rank, receiver.rank});
  fault.note(
      *receiver.transfers[receive].where,
      fmt::format("messages meet in order, and this is rank {}'s receive number {} from rank {}",
                  receiver.rank, count_messages(receiver, receive + 1, sender.rank, false), sender.rank));
  fault.failure().waits = {wait_at(sender, send), wait_at(receiver, receive)};
  return fault;
}

}  // namespace tutti::compiler
