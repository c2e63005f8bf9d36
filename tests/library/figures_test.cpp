// The built-in schedules are the algorithms that they are named for: their peers, rounds and blocks sent.
#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <optional>

#include "compiler/catalog/catalog.hpp"
#include "compiler/expand/expand.hpp"
#include "compiler/optimize/optimize.hpp"

namespace tutti::catalog {
namespace {

using compiler::Action;
using compiler::Case;
using compiler::Schedule;
using compiler::Transfer;
using Numbers = std::vector<std::int64_t>;

Case with_radix(int size, int radix) {
  return {.size = size, .parameters = {{"radix", std::to_string(radix)}}};
}

Schedule part_of(const std::string& name, const Case& group, int rank) {
  return std::get<Schedule>(compiler::Expander(builtin(name), group).expand(rank));
}

std::vector<Transfer> sends_of(const std::string& name, const Case& group, int rank) {
  std::vector<Transfer> sends = part_of(name, group, rank).transfers;
  std::erase_if(sends, [](const Transfer& transfer) { return transfer.action != Action::send; });
  return sends;
}

Numbers peers_of(const std::string& name, const Case& group, int rank) {
  Numbers peers;
  for (const Transfer& send : sends_of(name, group, rank)) peers.push_back(send.peer);
  return peers;
}

Numbers blocks_of(const Transfer& send) {
  Numbers blocks;
  for (const compiler::Run& run : send.from) {
    for (std::int64_t block = run.first; block < run.end(); ++block) blocks.push_back(block);
  }
  return blocks;
}

/// Counts the rounds of a sound schedule. In a round, every message whose two halves are both due meets.
int rounds_of(const std::string& name, const Case& group) {
  std::vector<std::vector<Transfer>> waiting;
  for (int rank = 0; rank < group.size; ++rank) {
    waiting.push_back(part_of(name, group, rank).transfers);
    std::erase_if(waiting.back(), [](const Transfer& transfer) { return transfer.peer < 0; });
  }
  for (int rounds = 0;; ++rounds) {
    std::map<std::pair<int, int>, std::array<std::vector<Transfer*>, 2>> links;
    for (int rank = 0; rank < group.size; ++rank) {
      for (Transfer& half : waiting[rank]) {
        if (half.step != waiting[rank].front().step) break;
        const bool sends = half.action == Action::send;
        links[sends ? std::pair(rank, half.peer) : std::pair(half.peer, rank)][sends ? 0 : 1].push_back(
            &half);
      }
    }
    for (auto& [link, halves] : links) {
      for (std::size_t i = 0; i < std::min(halves[0].size(), halves[1].size()); ++i) {
        halves[0][i]->peer = halves[1][i]->peer = -1;
      }
    }
    std::size_t met = 0;
    for (auto& halves : waiting)
      met += std::erase_if(halves, [](const Transfer& half) { return half.peer < 0; });
    if (met == 0) return rounds;
  }
}

/// `blocks` are those that the busiest rank sends.
void check_figures(const std::string& name, const Case& group, int rounds, std::int64_t blocks) {
  INFO(name, " at ", group.size, " ranks");
  CHECK(rounds_of(name, group) == rounds);
  std::int64_t most = 0;
  for (int rank = 0; rank < group.size; ++rank) {
    std::int64_t sent = 0;
    for (const Transfer& send : sends_of(name, group, rank)) sent += compiler::block_count(send.from);
    most = std::max(most, sent);
  }
  CHECK(most == blocks);
}

int ceil_log(int n, int radix) { return n <= 1 ? 0 : 1 + ceil_log((n + radix - 1) / radix, radix); }

TEST_CASE("rounds and blocks sent match the closed forms") {
  for (const int n : {2, 3, 6, 7, 8, 13, 16, 22}) {
    const Case group{.size = n};
    const int q = ceil_log(n, 2);
    check_figures("allreduce/ring", group, 2 * (n - 1), 2 * (n - 1));
    check_figures("allreduce/circulant", group, 2 * q, 2 * (n - 1));
    check_figures("allreduce/direct", group, 2, 2 * (n - 1));
    for (const char* name : {"reduce_scatter/circulant", "allgather/sparbit", "allgather/bruck"}) {
      check_figures(name, group, q, n - 1);
    }
    for (const char* name : {"reduce_scatter/ring", "allgather/ring", "alltoall/pairwise"}) {
      check_figures(name, group, n - 1, n - 1);
    }
    for (const char* name :
         {"reduce_scatter/direct", "allgather/direct", "alltoall/direct", "scatter/flat"}) {
      check_figures(name, group, 1, n - 1);
    }
    check_figures("allgather/bruck", with_radix(n, 3), ceil_log(n, 3), n - 1);
    check_figures("scatter/knomial", with_radix(n, 3), ceil_log(n, 3), n - 1);
    check_figures("barrier/dissemination", group, q, 0);
    check_figures("bcast/binomial", group, q, q);
    check_figures("bcast/chain", group, n + 8 - 2, 8);
    if (n % 2 != 0) continue;
    check_figures("allreduce/swing", group, 2 * q, 2 * (n - 1));
    check_figures("allgather/neighbor_exchange", group, n / 2, n - 1);
    if (n != 1 << q) continue;
    check_figures("allreduce/recursive_doubling", group, q, q);
    check_figures("allreduce/rabenseifner", group, 2 * q, 2 * (n - 1));
    check_figures("reduce_scatter/recursive_halving", group, q, n - 1);
    check_figures("bcast/scatter_allgather", group, 2 * q, 2 * (n - 1));
    check_figures("bcast/bine", group, q, q);
  }
  check_figures("alltoall/bruck", with_radix(27, 3), 3, 3 * 2 * 27 / 3);
  check_figures("allreduce/double_binary_tree", {.size = 16}, 11, 16);
}

TEST_CASE("extras talk to their proxies alone") {
  for (const int extra : {4, 5, 6})
    CHECK(peers_of("barrier/recursive_doubling", {.size = 7}, extra) == Numbers{extra - 4});
  for (const int extra : {9, 10}) CHECK(peers_of("barrier/knomial", with_radix(11, 3), extra) == Numbers{0});
  for (const int extra : {4, 6})
    CHECK(peers_of("allgather/knomial", with_radix(8, 3), extra) == Numbers{extra - 1});
  for (const int extra : {1, 3, 5})
    CHECK(peers_of("allreduce/recursive_doubling", {.size = 7}, extra) == Numbers{extra - 1});
}

TEST_CASE("the k-nomial allgather skips missing partners, and sends single runs") {
  CHECK(peers_of("allgather/knomial", with_radix(8, 3), 0) == Numbers{1, 2, 3});
  for (int rank = 0; rank < 23; ++rank) {
    for (const Transfer& send : sends_of("allgather/knomial", with_radix(23, 3), rank))
      CHECK(send.from.size() == 1);
  }
}

TEST_CASE("Swing and Bine swing from side to side") {
  CHECK(peers_of("allreduce/swing", {.size = 16}, 0) == Numbers{1, 15, 3, 11, 11, 3, 15, 1});
  CHECK(blocks_of(sends_of("allreduce/swing", {.size = 16}, 0).at(1)) == Numbers{4, 7, 12, 15});
  CHECK(peers_of("bcast/bine", {.size = 16}, 0) == Numbers{11, 3, 15, 1});
}

TEST_CASE("Sparbit halves the distance as it doubles the blocks") {
  CHECK(peers_of("allgather/sparbit", {.size = 7}, 0) == Numbers{4, 2, 1});
  CHECK(blocks_of(sends_of("allgather/sparbit", {.size = 7}, 0).at(2)) == Numbers{3, 5, 0});
}

TEST_CASE("bcast/scatter_allgather sends no rank a block twice") {
  for (int rank = 0; rank < 11; ++rank) {
    std::int64_t received = 0;
    for (const Transfer& transfer :
         part_of("bcast/scatter_allgather", {.size = 11, .root = 5}, rank).transfers) {
      received += compiler::block_count(transfer.to);
    }
    CHECK(received == (rank == 5 ? 0 : 8));
  }
}

TEST_CASE("at two ranks the direct schedules are one step, with no scratch and no needless copy") {
  const std::map<std::string, int> copies{
      {"allreduce/recursive_doubling", 0}, {"reduce_scatter/direct", 0}, {"reduce/flat", 0},
      {"barrier/dissemination", 0},        {"allgather/direct", 1},      {"alltoall/direct", 1}};
  for (const auto& entry : copies) {
    for (const int rank : {0, 1}) {
      INFO(entry.first, " on rank ", rank);
      Schedule schedule = part_of(entry.first, {.size = 2}, rank);
      compiler::optimize(schedule, {});
      CHECK(schedule.transfers.back().step == 0);
      CHECK(schedule.scratch_blocks == 0);
      CHECK(std::ranges::count(schedule.transfers, Action::copy, &Transfer::action) == entry.second);
    }
  }
}

TEST_CASE("a logarithmic schedule stays small in a group of a million") {
  for (const char* name : {"barrier/recursive_doubling",
                           "barrier/knomial",
                           "barrier/dissemination",
                           "barrier/by_host",
                           "fanin/knomial",
                           "fanout/knomial",
                           "bcast/binomial",
                           "bcast/knomial",
                           "bcast/scatter_allgather",
                           "bcast/bine",
                           "bcast/by_host",
                           "reduce/knomial",
                           "reduce/scatter_gather",
                           "allreduce/recursive_doubling",
                           "allreduce/knomial",
                           "allreduce/rabenseifner",
                           "allreduce/circulant",
                           "allreduce/double_binary_tree",
                           "allreduce/by_host",
                           "scan/doubling",
                           "exscan/doubling",
                           "gather/knomial",
                           "scatter/knomial",
                           "allgather/knomial",
                           "allgather/bruck",
                           "reduce_scatter/circulant",
                           "reduce_scatter/recursive_halving"}) {
    const int size = name == std::string("bcast/bine") ? 1 << 20 : 1'000'003;
    for (const int rank : {0, 4096, size - 1}) {
      INFO(std::string(name), " on rank ", rank);
      std::size_t runs = 0;
      for (const Transfer& transfer : part_of(name, {.size = size}, rank).transfers) {
        runs += std::max<std::size_t>(transfer.from.size() + transfer.to.size(), 1);
      }
      CHECK(runs <= 200);
    }
  }
}

}  // namespace
}  // namespace tutti::catalog
