// Whether ranks have a CPU each, on machines and in cgroups that are made up.
#include "runtime/topology/crowding.hpp"

#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "tests/support/folder.hpp"

namespace tutti::testing {
namespace {

using runtime::CpuQuotas;
using runtime::CpuSet;

bool is_crowded(std::size_t ranks, const CpuSet& cpus, const CpuQuotas& quotas = {}) {
  runtime::MachineLoad load;
  for (std::size_t rank = 0; rank < ranks; ++rank) load.add_rank(cpus, quotas);
  return load.is_crowded();
}

CpuSet first_cpus(std::size_t count) { return ~(CpuSet{}.set() << count); }

CpuQuotas quotas_with(const std::map<std::string, std::string>& files) {
  const Folder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(std::filesystem::path(root.at(name)).parent_path());
    std::ofstream(root.at(name)) << text << '\n';
  }
  return runtime::own_cpu_quotas(root.path());
}

TEST_CASE("a machine with hundreds of CPUs is crowded only by more ranks than that") {
  CHECK(!is_crowded(384, first_cpus(384)));
  CHECK(is_crowded(385, first_cpus(384)));
  CHECK(!is_crowded(2000, CpuSet{}.set()));
  runtime::MachineLoad bound;
  for (std::size_t cpu = 0; cpu < 512; ++cpu) bound.add_rank(CpuSet{}.set(cpu), {});
  CHECK(!bound.is_crowded());
}

TEST_CASE("a quota counts at any level of either version of cgroups") {
  const CpuQuotas limits_of_four[] = {
      quotas_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "400000 100000"}}),
      quotas_with({{"proc/self/cgroup", "0::/job/step/task"},
                   {"sys/fs/cgroup/job/cpu.max", "225000 50000"},
                   {"sys/fs/cgroup/job/step/cpu.max", "max 100000"},
                   {"sys/fs/cgroup/job/step/task/cpu.max", "800000 100000"}}),
      quotas_with({{"proc/self/cgroup", "5:cpuset:/other\n3:cpu,cpuacct:/docker/f00\n0::/"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
  };
  for (const CpuQuotas& quotas : limits_of_four) {
    CHECK(!is_crowded(4, first_cpus(64), quotas));
    CHECK(is_crowded(5, first_cpus(64), quotas));
  }
  CHECK(!is_crowded(64, first_cpus(64), quotas_with({{"proc/self/cgroup", "garbled"}})));
}

TEST_CASE("ranks with a quota each do not share it") {
  runtime::MachineLoad load;
  for (std::uint64_t rank = 0; rank < 8; ++rank) load.add_rank(first_cpus(64), {{{rank + 1, 1.0}}});
  CHECK(!load.is_crowded());
}

}  // namespace
}  // namespace tutti::testing
