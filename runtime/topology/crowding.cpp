#include "runtime/topology/crowding.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "compiler/base/hash.hpp"

namespace tutti::runtime {
namespace {

struct Cgroup {
  std::string path;
  bool is_version_2 = true;
};

/// The one that has the CPU controller. A line reads "4:cpu,cpuacct:/job" in version 1, and "0::/job" in 2.
Cgroup own_cgroup(const std::string& root) {
  std::ifstream lines(root + "/proc/self/cgroup");
  Cgroup found;
  for (std::string number, controllers, path;
       std::getline(std::getline(std::getline(lines, number, ':'), controllers, ':'), path);) {
    if (path == "/") path.clear();
    if (("," + controllers + ",").find(",cpu,") != std::string::npos) return {path, false};
    if (controllers.empty()) found.path = path;
  }
  return found;
}

/// No quota is "max" in version 2, and -1 in version 1.
std::optional<CpuQuota> quota_in(const std::string& folder, bool is_version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else if (std::ifstream(folder + "/cpu.cfs_quota_us") >> quota && quota > 0) {
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  struct stat status{};
  if (quota <= 0 || period <= 0 || stat(folder.c_str(), &status) != 0) return std::nullopt;
  return CpuQuota{compiler::Hash{}.add(status.st_dev).add(status.st_ino).value() | 1,
                  static_cast<double>(quota) / static_cast<double>(period)};
}

}  // namespace

CpuQuotas own_cpu_quotas(const std::string& root) {
  Cgroup cgroup = own_cgroup(root);
  const std::string mount = root + (cgroup.is_version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
  CpuQuotas quotas;
  // A container may have its own cgroup at the mount point, and no folder for the rest of the path.
  for (std::size_t count = 0;; cgroup.path.resize(cgroup.path.rfind('/'))) {
    if (const std::optional<CpuQuota> quota = quota_in(mount + cgroup.path, cgroup.is_version_2))
      quotas[std::min(count++, quotas.size() - 1)] = *quota;
    if (!cgroup.path.starts_with('/')) return quotas;
  }
}

void MachineLoad::add_rank(const CpuSet& cpus, const CpuQuotas& quotas) {
  cpus_ |= cpus;
  ++ranks_;
  for (const CpuQuota& quota : quotas) {
    if (quota.cgroup != 0) is_over_quota_ |= ++ranks_by_cgroup_[quota.cgroup] > quota.cpus;
  }
}

}  // namespace tutti::runtime
