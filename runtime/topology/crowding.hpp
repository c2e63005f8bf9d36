// Whether a machine runs more ranks than it gives them CPUs. Ranks that spin there only hold each other up.
#pragma once

#include <array>
#include <map>
#include <string>

#include "runtime/topology/place.hpp"

namespace tutti::runtime {

/// A cgroup's limit on CPU time, as containers have. Plain bytes, since it travels through the launcher's
/// exchange.
struct CpuQuota {
  std::uint64_t cgroup = 0;  ///< The same for all of a machine's processes that it holds; 0 for no quota.
  double cpus = 0;
};

/// Those of a process's cgroup and of the ones around it, the outermost last.
using CpuQuotas = std::array<CpuQuota, 3>;

/// Of cgroups of either version. Tests give it another root than the system's.
CpuQuotas own_cpu_quotas(const std::string& root = "");

class MachineLoad {
 public:
  void add_rank(const CpuSet& cpus, const CpuQuotas& quotas);
  [[nodiscard]] bool is_crowded() const { return is_over_quota_ || (ranks_ > cpus_.count() && !cpus_.all()); }

 private:
  CpuSet cpus_;
  std::size_t ranks_ = 0;
  std::map<std::uint64_t, int> ranks_by_cgroup_;
  bool is_over_quota_ = false;
};

}  // namespace tutti::runtime
