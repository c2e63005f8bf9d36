// Where the ranks of a group run: under which switch, on which host, and where inside it.
#pragma once

#include <string>
#include <vector>

#include "dsl/level.hpp"

namespace tutti::compiler {

using dsl::Level;

/// Of a rank that is not bound to one socket, for instance, or whose switch nobody has named.
inline constexpr int unknown_place = -1;

/// The levels of a machine other than its hosts. Each list has a number for every rank, or is empty if
/// nothing is known. Only the equality of numbers matters, and those inside a host may repeat on other hosts.
struct Levels {
  std::vector<int> switches;
  std::vector<int> sockets;
  std::vector<int> numa_nodes;
  std::vector<int> caches;

  [[nodiscard]] bool empty() const { return *this == Levels{}; }
  bool operator==(const Levels&) const = default;
};

/// Each rank's switch, host, socket, NUMA node or cache, as a number that no other one in the group has. It
/// is empty if the lists that it depends on are, and then all ranks share one.
///
/// The levels always nest. A host lies under the switch of its first rank, or under one of its own if that is
/// unknown. A level inside hosts divides a part of the level above only if it is known for all ranks there.
std::vector<int> parts_at(Level level, int size, const std::vector<int>& hosts, const Levels& levels);

/// One rank's place as `--hosts` takes it: SWITCH/HOST.SOCKET.NUMA_NODE.CACHE, less what is unknown.
std::string place_text(int rank, const std::vector<int>& hosts, const Levels& levels);

/// A regular machine that ranks fill in their order. It gives the ranks in each part of a level, or 0 for a
/// level of which nothing is known.
struct RegularMachine {
  int per_switch = 0;
  int per_host = 1;
  int per_socket = 0;
  int per_numa_node = 0;
  int per_cache = 0;

  [[nodiscard]] std::vector<int> hosts(int size) const;
  [[nodiscard]] Levels levels(int size) const;
};

}  // namespace tutti::compiler
