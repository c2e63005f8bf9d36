#include "compiler/cost/outline.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "compiler/base/hash.hpp"

namespace tutti::compiler {
namespace {

[[noreturn]] void overflow() { throw std::overflow_error("one rank would move more than 16 EiB"); }

/// Where a rank stands while the group is played.
struct Player {
  std::uint32_t begin = 0;  ///< Its current step's entries.
  std::uint32_t end = 0;
  std::uint32_t open_messages = 0;
  std::uint32_t began_after = 0;  ///< A round.
  std::uint32_t last_round = 0;
};

}  // namespace

std::size_t Outline::ExtentHash::operator()(const Extent& runs) const {
  Hash hash;
  for (const auto& [first_piece, blocks] : runs)
    hash.add(static_cast<std::uint64_t>(first_piece << 32U ^ blocks));
  return hash.value();
}

void Outline::add(const Schedule& schedule) {
  pieces_ = schedule.pieces;
  const std::vector<Transfer>& transfers = schedule.transfers;
  for (auto transfer = transfers.begin(); transfer != transfers.end(); ++transfer) {
    entries_.push_back({.peer = transfer->peer,
                        .extent = extent_of(transfer->action == Action::send ? transfer->from : transfer->to),
                        .action = transfer->action,
                        .ends_step = transfer + 1 == transfers.end() || transfer[1].step != transfer->step});
  }
  starts_.push_back(entries_.size());
}

std::uint32_t Outline::extent_of(const Blocks& blocks) {
  Extent extent;
  for (const Run& run : blocks) extent.emplace_back(run.first % pieces_, run.count);
  const auto [known, is_new] = known_extents_.try_emplace(extent, extents_.size());
  if (is_new) extents_.push_back(std::move(extent));
  return known->second;
}

std::span<const Outline::Entry> Outline::step_at(std::uint32_t first) const {
  std::uint32_t last = first;
  while (!entries_[last].ends_step) ++last;
  return {&entries_[first], last - first + 1};
}

/// The k-th message from a to b meets the k-th receive at b from a. So if each rank's receives are sorted by
/// peer, and the senders are taken in order, every send's other half is next in its receiver's line.
void Outline::pair_messages() {
  std::vector<std::pair<int, std::uint32_t>> receives;
  std::vector<std::pair<std::size_t, std::size_t>> lines;
  for (int rank = 0; rank < size(); ++rank) {
    const std::size_t first = receives.size();
    for (std::uint32_t i = starts_[rank]; i != starts_[rank + 1]; ++i) {
      if (entries_[i].receives()) receives.emplace_back(entries_[i].peer, i);
    }
    std::sort(receives.begin() + first, receives.end());
    lines.emplace_back(first, receives.size());
  }
  for (int rank = 0; rank < size(); ++rank) {
    for (std::uint32_t i = starts_[rank]; i != starts_[rank + 1]; ++i) {
      if (entries_[i].action != Action::send) continue;
      auto& [next, end] = lines[entries_[i].peer];
      while (next != end && receives[next].first < rank) ++next;
      if (next == end || receives[next].first != rank) continue;
      entries_[i].other_half = receives[next++].second;
      entries_[entries_[i].other_half].other_half = i;
    }
  }
}

bool Outline::play() {
  known_extents_ = {};
  pair_messages();
  std::vector<Player> players(size());
  std::vector<int> turns;  // The rank of each step, in an order in which the steps can end.
  const auto meet = [&](int rank, Entry& half, std::uint32_t round) {
    half.round = round;
    players[rank].last_round = std::max(players[rank].last_round, round);
    rounds_ = std::max(rounds_, round);
    if (--players[rank].open_messages == 0) turns.push_back(rank);
  };
  const auto begin_step = [&](int rank, std::uint32_t first) {
    Player& player = players[rank];
    player = {first, first, 0, player.last_round, player.last_round};
    if (first == starts_[rank + 1]) return;
    for (const Entry& entry : step_at(first)) {
      ++player.end;
      player.open_messages += entry.is_message() ? 1 : 0;
    }
    if (player.open_messages == 0) turns.push_back(rank);
    for (Entry& half : std::span(entries_).subspan(first, player.end - first)) {
      if (half.other_half == none || half.round != 0) continue;
      const Player& peer = players[half.peer];
      if (half.other_half < peer.begin || half.other_half >= peer.end) continue;
      const std::uint32_t round = std::max(player.began_after, peer.began_after) + 1;
      meet(rank, half, round);
      meet(half.peer, entries_[half.other_half], round);
    }
  };
  for (int rank = 0; rank < size(); ++rank) begin_step(rank, starts_[rank]);
  for (std::size_t turn = 0; turn != turns.size(); ++turn) begin_step(turns[turn], players[turns[turn]].end);
  return std::all_of(players.begin(), players.end(), [](const Player& p) { return p.open_messages == 0; });
}

std::uint64_t Ruler::bytes(std::int64_t first_piece, std::int64_t blocks) const {
  const auto cuts = static_cast<std::uint64_t>(pieces);
  const auto start_of = [&](std::uint64_t block) {
    std::uint64_t offset = 0;
    if (__builtin_mul_overflow(block / cuts, count * element_bytes, &offset)) overflow();
    add_bytes(offset, (block % cuts * (count / cuts) + std::min(block % cuts, count % cuts)) * element_bytes);
    return offset;
  };
  return start_of(first_piece + blocks) - start_of(first_piece);
}

std::vector<std::uint64_t> Ruler::bytes(const Outline& outline) const {
  std::vector<std::uint64_t> lengths;
  lengths.reserve(outline.extents().size());
  for (const Extent& extent : outline.extents()) {
    std::uint64_t& length = lengths.emplace_back();
    for (const auto& [first_piece, blocks] : extent) add_bytes(length, bytes(first_piece, blocks));
  }
  return lengths;
}

void add_bytes(std::uint64_t& sum, std::uint64_t bytes) {
  if (__builtin_add_overflow(sum, bytes, &sum)) overflow();
}

}  // namespace tutti::compiler
