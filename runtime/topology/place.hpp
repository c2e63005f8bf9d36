// Where one rank runs: under which switch, and where inside its host.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/expand/placement.hpp"
#include "runtime/base/settings.hpp"

namespace tutti::runtime {

/// By the operating system's numbers. It is as large as the C library's own set.
using CpuSet = std::bitset<1024>;

/// The CPUs that the calling thread may run on; all, if one of them is beyond the set.
CpuSet own_cpus();

/// Plain bytes, since it travels through the launcher's exchange.
struct PlaceInHost {
  std::int32_t socket = compiler::unknown_place;
  std::int32_t numa_node = compiler::unknown_place;
  std::int32_t cache = compiler::unknown_place;

  bool operator==(const PlaceInHost&) const = default;
};

struct Place {
  std::int32_t leaf_switch = compiler::unknown_place;  ///< A hash of its name.
  PlaceInHost in_host;
};

/// What TUTTI_SWITCH, TUTTI_PLACE and Slurm's variables say, which takes no time to find out. Throws `Error`
/// for a TUTTI_PLACE that makes no sense.
Place stated_place(const Settings& settings);

/// For each set, the socket, NUMA node and last-level cache of this machine that hold all its CPUs, as hwloc
/// finds them. That takes milliseconds. Without hwloc's library, all are unknown.
std::vector<PlaceInHost> discover_places(std::span<const CpuSet> bindings);

}  // namespace tutti::runtime
