#include "tools/command/cli/placement_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>
#include <vector>

#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

using compiler::RegularMachine;

constexpr int largest_number = std::numeric_limits<int>::max();

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

/// Each rank's SWITCH/HOST.SOCKET.NUMA_NODE.CACHE, of which only the host is needed.
compiler::Case parse_places(std::string_view text) {
  compiler::Case group;
  compiler::Levels& levels = group.levels;
  const std::array inside_host{&levels.sockets, &levels.numa_nodes, &levels.caches};
  const auto number = [](std::string_view part) {
    return static_cast<int>(parse_integer("--hosts", part, 0, largest_number));
  };
  for (const std::string_view place : split_at_commas(text)) {
    const std::size_t slash = place.find('/');
    const bool has_switch = slash != std::string_view::npos;
    const std::vector<std::string_view> parts = split(has_switch ? place.substr(slash + 1) : place, '.');
    if (parts.size() > 1 + inside_host.size())
      throw UsageError(fmt::format("--hosts: `{}` is more than SWITCH/HOST.SOCKET.NUMA_NODE.CACHE", place));
    levels.switches.push_back(has_switch ? number(place.substr(0, slash)) : compiler::unknown_place);
    group.hosts.push_back(number(parts.front()));
    for (std::size_t i = 0; i < inside_host.size(); ++i) {
      const bool known = i + 1 < parts.size() && !parts[i + 1].empty();
      inside_host[i]->push_back(known ? number(parts[i + 1]) : compiler::unknown_place);
    }
  }
  for (auto* places : {&levels.switches, &levels.sockets, &levels.numa_nodes, &levels.caches}) {
    if (std::ranges::count(*places, compiler::unknown_place) == std::ssize(*places)) places->clear();
  }
  group.size = static_cast<int>(group.hosts.size());
  return group;
}

struct LevelName {
  std::string_view name;
  int RegularMachine::* ranks;  ///< Null for the ranks themselves.
};

/// From the outermost inwards.
constexpr auto level_names = std::to_array<LevelName>({{"switch", &RegularMachine::per_switch},
                                                       {"host", &RegularMachine::per_host},
                                                       {"socket", &RegularMachine::per_socket},
                                                       {"numa", &RegularMachine::per_numa_node},
                                                       {"cache", &RegularMachine::per_cache},
                                                       {"rank", nullptr}});

/// How many of a level there are in each part of the level before it.
struct LevelCount {
  std::string_view name;
  std::string_view count;
};

[[noreturn]] void bad_machine(std::string_view text) {
  throw UsageError(
      fmt::format("--machine: `{}` is not HOSTSxRANKS, HOSTSxSOCKETSxRANKS, or some of "
                  "switch:N,host:N,socket:N,numa:N,cache:N,rank:N in that order",
                  text));
}

std::vector<LevelCount> level_counts(std::string_view text) {
  if (text.find(':') == std::string_view::npos) {
    const std::vector<std::string_view> counts = split(text, 'x');
    if (counts.size() == 2) return {{"host", counts[0]}, {"rank", counts[1]}};
    if (counts.size() == 3) return {{"host", counts[0]}, {"socket", counts[1]}, {"rank", counts[2]}};
    bad_machine(text);
  }
  std::vector<LevelCount> levels;
  for (const std::string_view item : split_at_commas(text)) {
    const std::vector<std::string_view> parts = split(item, ':');
    if (parts.size() != 2) bad_machine(text);
    levels.push_back({parts[0], parts[1]});
  }
  return levels;
}

struct SizedMachine {
  RegularMachine machine;
  int ranks = 1;
};

SizedMachine parse_machine(std::string_view text) {
  std::vector<LevelCount> counts = level_counts(text);
  SizedMachine whole;
  for (auto level = level_names.rbegin(); level != level_names.rend(); ++level) {
    const bool is_given = !counts.empty() && counts.back().name == level->name;
    // Any other level that is left out is unknown, but ranks are always on some host.
    if (level->ranks != nullptr && (is_given || level->name == "host"))
      whole.machine.*level->ranks = whole.ranks;
    if (!is_given) continue;
    const std::int64_t ranks =
        whole.ranks * parse_integer("--machine", counts.back().count, 1, max_group_size);
    if (ranks > max_group_size)
      throw UsageError(fmt::format("--machine: `{}` has more than {} ranks", text, max_group_size));
    whole.ranks = static_cast<int>(ranks);
    counts.pop_back();
  }
  if (!counts.empty()) bad_machine(text);
  return whole;
}

}  // namespace

void PlacementOptions::declare(ArgumentList& arguments, const std::string& usual) {
  arguments.text("--hosts", hosts_, fmt::format("Each rank's host, such as 0,1,1,0 (default: {})", usual));
  arguments.text("--ranks-per-host", ranks_per_host_, "Fill hosts of this many ranks, in order of rank");
  arguments.text("--machine", machine_,
                 "Fill this machine: 4x8 (hosts, ranks), 4x2x8 (with sockets), or some of "
                 "switch:2,host:4,socket:2,numa:2,cache:2,rank:4");
}

bool PlacementOptions::given() const {
  const auto options =
      std::ranges::count(std::array{hosts_.empty(), ranks_per_host_.empty(), machine_.empty()}, false);
  if (options > 1) throw UsageError("give either --hosts or --ranks-per-host or --machine");
  return options == 1;
}

std::optional<int> PlacementOptions::room() const {
  if (!given() || !ranks_per_host_.empty()) return std::nullopt;
  return hosts_.empty() ? parse_machine(machine_).ranks : parse_places(hosts_).size;
}

std::string PlacementOptions::ranks_or(const std::string& ranks, const std::string& usual) const {
  if (!ranks.empty()) return ranks;
  const std::optional<int> size = room();
  return size ? std::to_string(*size) : usual;
}

void PlacementOptions::check_size(int size) const {
  const int ranks = room().value_or(size);
  if (!hosts_.empty() && ranks != size)
    throw UsageError(fmt::format("--hosts places {} ranks, but the group has {}", ranks, size));
  if (ranks < size)
    throw UsageError(fmt::format("--machine has room for {} ranks, but the group has {}", ranks, size));
}

compiler::Case PlacementOptions::place(int size) const {
  check_size(size);
  if (const std::optional<RegularMachine> regular = machine())
    return {.size = size, .hosts = regular->hosts(size), .levels = regular->levels(size)};
  return hosts_.empty() ? compiler::Case{size} : parse_places(hosts_);
}

std::optional<RegularMachine> PlacementOptions::machine() const {
  if (!given() || !hosts_.empty()) return std::nullopt;
  if (!machine_.empty()) return parse_machine(machine_).machine;
  return RegularMachine{
      .per_host = static_cast<int>(parse_integer("--ranks-per-host", ranks_per_host_, 1, largest_number))};
}

}  // namespace tutti::cli
