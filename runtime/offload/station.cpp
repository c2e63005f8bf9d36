#include "runtime/offload/station.hpp"

#include "compiler/base/hash.hpp"

namespace tutti::runtime::offload {

Station::Station(Provider& provider, std::uint64_t group_id, const IpAddress& host)
    : group(group_id),
      port(provider.open_port(host)),
      own_address(port->add_peer(port->name())),
      progress{port->open_counter()} {}

Station::Link& Station::link_to(std::uint64_t peer) {
  if (const auto known = links.find(peer); known != links.end()) return known->second;
  const Counter arrivals = port->open_counter();
  return links[peer] = {.turn = {port->open_counter(grant_key(peer))}, .arrivals = {arrivals}};
}

std::uint64_t Station::grant_key(std::uint64_t sender) const {
  return compiler::Hash{}.add(group).add(sender).value();
}

}  // namespace tutti::runtime::offload
