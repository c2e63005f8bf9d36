#include "runtime/transport/verbs/devices.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/base/stable_memory.hpp"
#include "runtime/transport/verbs/port_choice.hpp"
#include "runtime/transport/verbs/verbs_link.hpp"

namespace tutti::runtime {

Devices::~Devices() {
  for (const std::shared_ptr<Device>& device : opened_) {
    if (device) StableMemory::forget(device.get());
  }
}

std::shared_ptr<Device> Devices::open(std::size_t port) {
  const std::lock_guard lock(mutex_);
  if (!opened_[port]) opened_[port] = std::make_shared<Device>(settings_, verbs_, ports_[port]);
  return opened_[port];
}

std::optional<Devices::Path> Devices::known_path(std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  const auto known = paths_.find(peer);
  return known == paths_.end() ? std::nullopt : std::optional{known->second};
}

void Devices::remember_path(std::uint64_t peer, Path path) {
  const std::lock_guard lock(mutex_);
  paths_[peer] = path;
}

void Devices::remember_no_path(std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  if (settings_.allows(engine::Transport::tcp)) next_search_[peer] = Clock::now() + std::chrono::minutes{10};
}

bool Devices::knows_of_no_path(std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  const auto known = next_search_.find(peer);
  return known != next_search_.end() && Clock::now() < known->second;
}

void Devices::warn_of_small_mtu(int path_bytes, int port_bytes) {
  if (warned_.exchange(true)) return;
  settings_.log(
      LogLevel::warn,
      fmt::format("the ports have an MTU of {0} bytes, but a path between them passes only {1}, which "
                  "its links now use; check the switches, or set TUTTI_VERBS_MTU={1}",
                  port_bytes, path_bytes));
}

std::shared_ptr<Devices> find_devices(const Settings& settings, const std::shared_ptr<Verbs>& given,
                                      const Contact& self, std::span<const Contact> job) {
  const std::shared_ptr<Verbs> verbs = given ? given : system_verbs();
  std::vector<PortSurvey> ports = survey_ports(settings.verbs, verbs);
  if (ports.empty() || !ports[0].problem.empty()) {
    const Settings::Verbs& asked = settings.verbs;
    const std::string reason = why_no_port(asked, ports);
    if (!asked.device.empty() || (!ports.empty() && (asked.port || asked.gid_index || asked.pkey)))
      throw Error(Cause::unavailable, reason);
    throw Declined(reason, ports.empty() ? Declined::Kind::absent : Declined::Kind::broken);
  }
  std::erase_if(ports, [](const PortSurvey& port) { return !port.problem.empty(); });
  // A host with hundreds of virtual functions would make the search for a pair endless.
  constexpr std::size_t most_ports = 16;

  std::vector<int> earlier_nodes;
  for (const Contact& other : job) {
    if (other.id == self.id) break;
    if (other.host == self.host) earlier_nodes.push_back(static_cast<int>(other.numa_node));
  }
  ports = in_order_of_preference(std::move(ports), static_cast<int>(self.numa_node), earlier_nodes, *verbs);
  ports.resize(std::min(ports.size(), most_ports));
  return std::make_shared<Devices>(settings, verbs, std::move(ports), self.id);
}

}  // namespace tutti::runtime
