#include "compiler/verify/placements.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "compiler/verify/fault.hpp"
#include "compiler/verify/pair_table.hpp"

namespace tutti::compiler {
namespace {

/// The least group that has two hosts of three ranks. Smaller ones are covered by the first five placements.
constexpr int least_varied_size = 6;

/// Equal hosts are tried up to this many ranks each, which is every way to cut a group of the default sizes.
constexpr int largest_block = 16;

constexpr std::string_view block_prefix = "hosts of ";

std::vector<int> by_rank(int size, const auto& place_of) {
  std::vector<int> places(size);
  for (int rank = 0; rank < size; ++rank) places[rank] = place_of(rank);
  return places;
}

/// Places that look random, but depend on nothing else than the arguments.
std::vector<int> scattered(int size, unsigned places, std::uint64_t seed) {
  return by_rank(size, [=](int rank) {
    return static_cast<int>(
        scramble(scramble(seed + static_cast<std::uint64_t>(size)) + static_cast<std::uint64_t>(rank)) %
        places);
  });
}

NamedPlacement blocks(int size, int per_host) {
  const RegularMachine machine{.per_host = per_host};
  return {name_of(machine), machine.hosts(size)};
}

std::vector<NamedPlacement> placements_on_hosts(int size) {
  std::vector<NamedPlacement> all{{"one host", std::vector<int>(size)},
                                  blocks(size, 1),
                                  blocks(size, 2),
                                  {"round-robin", by_rank(size, [](int rank) { return rank % 3; })},
                                  {"unequal hosts", by_rank(size, [](int rank) { return (rank + 1) / 2; })}};
  if (size < least_varied_size) return all;
  for (int per_host = 3; per_host <= largest_block; ++per_host) {
    // Hosts of 4 also stand for all blocks whose last host is not full.
    if (size % per_host == 0 || per_host == 4) all.push_back(blocks(size, per_host));
  }
  all.push_back({"round-robin", by_rank(size, [](int rank) { return rank % 2; })});
  all.push_back({"scattered", scattered(size, 5, 1)});
  return all;
}

std::vector<NamedPlacement> deeper_placements(int size) {
  // Between them, these divide each level by 2 and by 3, and leave each level unknown.
  static constexpr auto machines = std::to_array<RegularMachine>({
      {.per_switch = 8, .per_host = 4, .per_socket = 2},
      {.per_switch = 6, .per_host = 2, .per_cache = 1},
      {.per_host = 18, .per_socket = 6, .per_numa_node = 3},
      {.per_host = 27, .per_numa_node = 9, .per_cache = 3},
      {.per_switch = 32, .per_host = 16, .per_socket = 8, .per_numa_node = 4, .per_cache = 2},
  });
  std::vector<NamedPlacement> all;
  all.reserve(machines.size());
  for (const RegularMachine& machine : machines)
    all.push_back({"deeper machines", machine.hosts(size), machine.levels(size)});
  const auto cycle = [size](int block, int places) {
    return by_rank(size, [=](int rank) { return rank / block % places; });
  };
  all.push_back(
      {"sockets round-robin", std::vector<int>(size), {.sockets = cycle(1, 2), .caches = cycle(2, 2)}});
  all.push_back({"switches round-robin", cycle(1, 6), {.switches = cycle(1, 2), .sockets = cycle(6, 2)}});

  const std::vector<int> hosts = scattered(size, 4, 2);
  Levels levels{by_rank(size, [&](int rank) { return hosts[rank] / 3; }), scattered(size, 2, 3),
                scattered(size, 2, 4), scattered(size, 2, 5)};
  levels.sockets.back() = levels.numa_nodes.back() = levels.caches.back() = unknown_place;
  all.push_back({"scattered with an unbound rank", hosts, std::move(levels)});
  return all;
}

}  // namespace

std::vector<NamedPlacement> standard_placements(int size, bool with_levels) {
  std::vector<NamedPlacement> distinct;
  const auto add = [&](std::vector<NamedPlacement> more) {
    for (NamedPlacement& next : more) {
      const auto is_same = [&](const NamedPlacement& other) {
        return other.hosts == next.hosts && other.levels == next.levels;
      };
      if (std::ranges::none_of(distinct, is_same)) distinct.push_back(std::move(next));
    }
  };
  add(placements_on_hosts(size));
  if (with_levels && size > 1) add(deeper_placements(size));
  return distinct;
}

std::string placement_text(int size, const std::vector<int>& hosts, const Levels& levels) {
  constexpr int most_shown = 40;
  std::vector<std::string> places;
  places.reserve(most_shown);
  for (int rank = 0; rank < std::min(size, most_shown); ++rank)
    places.push_back(place_text(rank, hosts, levels));
  return fmt::format("hosts {}{}", fmt::join(places, ","), size > most_shown ? ",..." : "");
}

std::string name_of(const RegularMachine& machine) {
  const auto levels = std::to_array<std::pair<std::string_view, int>>({{"switches", machine.per_switch},
                                                                       {"hosts", machine.per_host},
                                                                       {"sockets", machine.per_socket},
                                                                       {"NUMA nodes", machine.per_numa_node},
                                                                       {"caches", machine.per_cache}});
  std::vector<std::string> known;
  for (const auto& [level, ranks] : levels) {
    if (ranks != 0) known.push_back(fmt::format("{} of {}", level, ranks));
  }
  return fmt::format("{}", fmt::join(known, ", "));
}

std::string placements_text(const std::vector<std::string>& names) {
  std::vector<std::string> others;
  std::vector<int> block_sizes;
  for (const std::string& name : names) {
    if (name.starts_with(block_prefix) && name.find(',') == std::string::npos) {
      block_sizes.push_back(std::stoi(name.substr(block_prefix.size())));
    } else {
      others.push_back(name);
    }
  }
  std::ranges::sort(block_sizes);
  if (!block_sizes.empty()) others.push_back(std::string(block_prefix) + as_ranges(block_sizes));
  return fmt::format("{}", fmt::join(others, ", "));
}

}  // namespace tutti::compiler
