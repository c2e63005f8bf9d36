#include "runtime/topology/place.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <tutti/error.hpp>

#include "compiler/base/hash.hpp"

namespace tutti::runtime {
namespace {

/// Slurm gives the path to a node as "spine1.leaf4.node17", with the pattern "switch.switch.node". This is
/// the path less the node, whose own name may have dots. It is empty if Slurm knows no switches.
std::string_view slurm_switch() {
  const char* address = std::getenv("SLURM_TOPOLOGY_ADDR");
  const char* pattern = std::getenv("SLURM_TOPOLOGY_ADDR_PATTERN");
  if (address == nullptr || pattern == nullptr) return {};
  const std::string_view path = address;
  std::size_t end = 0;
  for (auto switches = std::ranges::count(std::string_view(pattern), '.'); switches > 0; --switches) {
    end = path.find('.', end);
    if (end == std::string_view::npos) return {};
    ++end;
  }
  // A level at which the node has no switch is left empty.
  return path.find_first_not_of('.') < end ? path.substr(0, end) : std::string_view();
}

PlaceInHost parse_place(const std::string& whole) {
  PlaceInHost place;
  std::string_view rest = whole;
  bool is_valid = std::ranges::count(whole, '.') <= 2;
  for (std::int32_t* number : {&place.socket, &place.numa_node, &place.cache}) {
    const std::string_view digits = rest.substr(0, rest.find('.'));
    rest.remove_prefix(std::min(rest.size(), digits.size() + 1));
    if (digits.empty()) continue;
    const char* const first = digits.data();
    const auto [end, error] = std::from_chars(first, first + digits.size(), *number);
    is_valid = is_valid && error == std::errc() && end == first + digits.size() && *number >= 0;
  }
  if (is_valid) return place;
  throw Error(
      Cause::argument,
      fmt::format("TUTTI_PLACE is `{}`, but it takes SOCKET.NUMA_NODE.CACHE, such as 1 or 1.3.12", whole));
}

}  // namespace

CpuSet own_cpus() {
  // The kernel refuses a set that is smaller than its own, which has room for up to 8,192 CPUs.
  std::array<cpu_set_t, 8> allowed;
  CpuSet cpus;
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0 ||
      CPU_COUNT(allowed.data()) != CPU_COUNT_S(sizeof allowed, allowed.data()))
    return cpus.set();
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) cpus[cpu] = CPU_ISSET(cpu, allowed.data());
  return cpus;
}

Place stated_place(const Settings& settings) {
  Place place{.in_host = parse_place(settings.text_of("TUTTI_PLACE"))};
  const std::string& named = settings.text_of("TUTTI_SWITCH");
  const std::string_view name = named.empty() ? slurm_switch() : named;
  // Two switches whose hashes collide count as one on all ranks, which can cost time but no correctness.
  if (!name.empty()) place.leaf_switch = static_cast<std::int32_t>(compiler::Hash{}.add(name).value() >> 33U);
  return place;
}

}  // namespace tutti::runtime
