// Asks hwloc about this machine. Its library is opened on first use, since most jobs never need it.
#include <dlfcn.h>
#include <hwloc.h>

#include <memory>

#include "runtime/base/limits.hpp"
#include "runtime/topology/place.hpp"

namespace tutti::runtime {
namespace {

void* hwloc_library() {
  // Every release of hwloc 2 has this name.
  static void* const handle = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
  return handle;
}

#define TUTTI_HWLOC(function) reinterpret_cast<decltype(&(function))>(dlsym(hwloc_library(), #function))

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

/// Null if hwloc can't tell.
Topology load_topology() {
  hwloc_topology_t made = nullptr;
  if (hwloc_library() == nullptr || TUTTI_HWLOC(hwloc_topology_init)(&made) != 0) return {nullptr, nullptr};
  Topology topology(made, TUTTI_HWLOC(hwloc_topology_destroy));
  // Ranks in different cgroups must number the machine alike, and discovery must not move the calling thread.
  constexpr unsigned long flags =
      HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
  if (TUTTI_HWLOC(hwloc_topology_set_flags)(made, flags) != 0 || TUTTI_HWLOC(hwloc_topology_load)(made) != 0)
    topology.reset();
  return topology;
}

/// The CPUs of each object of a type.
std::vector<CpuSet> cpus_of_each(hwloc_topology_t topology, hwloc_obj_type_t type) {
  const auto is_set = TUTTI_HWLOC(hwloc_bitmap_isset);
  const int depth = TUTTI_HWLOC(hwloc_get_type_depth)(topology, type);
  std::vector<CpuSet> all;
  for (hwloc_obj_t object = TUTTI_HWLOC(hwloc_get_obj_by_depth)(topology, depth, 0); object != nullptr;
       object = object->next_cousin) {
    CpuSet& cpus = all.emplace_back();
    for (unsigned cpu = 0; cpu < cpus.size(); ++cpu) cpus[cpu] = is_set(object->cpuset, cpu) != 0;
  }
  return all;
}

std::vector<CpuSet> cpus_of_last_caches(hwloc_topology_t topology) {
  for (const hwloc_obj_type_t type :
       {HWLOC_OBJ_L5CACHE, HWLOC_OBJ_L4CACHE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L1CACHE}) {
    if (std::vector<CpuSet> caches = cpus_of_each(topology, type); !caches.empty()) return caches;
  }
  return {};
}

/// The smallest is wanted because memory on an expansion card is a NUMA node of many sockets' CPUs.
std::int32_t smallest_holding(const std::vector<CpuSet>& objects, const CpuSet& binding) {
  std::int32_t best = compiler::unknown_place;
  for (std::int32_t i = 0; i < std::ssize(objects); ++i) {
    if ((binding & objects[i]) != binding) continue;
    if (best == compiler::unknown_place || objects[i].count() < objects[best].count()) best = i;
  }
  return best;
}

}  // namespace

std::vector<PlaceInHost> discover_places(std::span<const CpuSet> bindings) {
  std::vector<PlaceInHost> places(bindings.size());
  // Ranks that look a machine up each by itself must all find the same.
  require_spare_descriptors(4, "to ask hwloc about this machine");
  const Topology topology = load_topology();
  if (!topology) return places;
  const std::vector<CpuSet> sockets = cpus_of_each(topology.get(), HWLOC_OBJ_PACKAGE);
  const std::vector<CpuSet> numa_nodes = cpus_of_each(topology.get(), HWLOC_OBJ_NUMANODE);
  const std::vector<CpuSet> caches = cpus_of_last_caches(topology.get());
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    places[i] = {smallest_holding(sockets, bindings[i]), smallest_holding(numa_nodes, bindings[i]),
                 smallest_holding(caches, bindings[i])};
  }
  return places;
}

}  // namespace tutti::runtime
