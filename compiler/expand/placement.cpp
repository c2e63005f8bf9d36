#include "compiler/expand/placement.hpp"

#include <fmt/core.h>

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

namespace tutti::compiler {
namespace {

/// Numbers pairs of integers in order of their first appearance.
class PairNumbers {
 public:
  int of(int first, int second) {
    const std::uint64_t key =
        std::uint64_t{static_cast<std::uint32_t>(first)} << 32U | static_cast<std::uint32_t>(second);
    return numbers_.try_emplace(key, static_cast<int>(numbers_.size())).first->second;
  }

 private:
  std::unordered_map<std::uint64_t, int> numbers_;
};

int part_of(const std::vector<int>& parts, int rank) { return parts.empty() ? 0 : parts[rank]; }

std::vector<int> divide(std::vector<int> outer, const std::vector<int>& places, int size) {
  if (places.empty()) return outer;
  std::unordered_set<int> undivided;
  for (int rank = 0; rank < size; ++rank) {
    if (places[rank] == unknown_place) undivided.insert(part_of(outer, rank));
  }
  PairNumbers numbers;
  std::vector<int> inner(size);
  for (int rank = 0; rank < size; ++rank) {
    const int part = part_of(outer, rank);
    inner[rank] = numbers.of(part, undivided.contains(part) ? unknown_place : places[rank]);
  }
  return inner;
}

std::vector<int> gather_under_switches(const std::vector<int>& hosts, const std::vector<int>& switches) {
  if (switches.empty() || hosts.empty()) return hosts;
  std::unordered_map<int, int> switch_of_host;
  PairNumbers numbers;
  std::vector<int> parts(hosts.size());
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    const int leaf = switch_of_host.try_emplace(hosts[rank], switches[rank]).first->second;
    parts[rank] = numbers.of(leaf, leaf == unknown_place ? hosts[rank] : 0);
  }
  return parts;
}

std::vector<int> in_blocks(int size, int block) {
  std::vector<int> parts;
  if (block == 0) return parts;
  parts.reserve(size);
  for (int rank = 0; rank < size; ++rank) parts.push_back(rank / block);
  return parts;
}

}  // namespace

std::vector<int> parts_at(Level level, int size, const std::vector<int>& hosts, const Levels& levels) {
  const auto above = [&](Level outer) { return parts_at(outer, size, hosts, levels); };
  switch (level) {
    case Level::switches: return gather_under_switches(hosts, levels.switches);
    case Level::hosts: break;
    case Level::sockets: return divide(hosts, levels.sockets, size);
    case Level::numa_nodes: return divide(above(Level::sockets), levels.numa_nodes, size);
    case Level::caches: return divide(above(Level::numa_nodes), levels.caches, size);
  }
  return hosts;
}

std::string place_text(int rank, const std::vector<int>& hosts, const Levels& levels) {
  const auto number = [rank](const std::vector<int>& places) {
    return places.empty() || places[rank] == unknown_place ? std::string() : std::to_string(places[rank]);
  };
  std::string text = fmt::format("{}/{}.{}.{}.{}", number(levels.switches), part_of(hosts, rank),
                                 number(levels.sockets), number(levels.numa_nodes), number(levels.caches));
  while (text.ends_with('.')) text.pop_back();
  return text.starts_with('/') ? text.substr(1) : text;
}

std::vector<int> RegularMachine::hosts(int size) const { return in_blocks(size, per_host); }

Levels RegularMachine::levels(int size) const {
  return {in_blocks(size, per_switch), in_blocks(size, per_socket), in_blocks(size, per_numa_node),
          in_blocks(size, per_cache)};
}

}  // namespace tutti::compiler
