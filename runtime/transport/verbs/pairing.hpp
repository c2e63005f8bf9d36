// The pairs of ports, one at each end, that a link tries in turn. Both ends work out the same list.
#pragma once

#include "runtime/control/wire.hpp"
#include "runtime/transport/verbs/survey.hpp"

namespace tutti::runtime {

/// Only what a peer needs to know of them.
void put_ports(Packet& packet, const std::vector<PortSurvey>& ports);
std::vector<PortSurvey> get_ports(Packet& packet);

/// Whether the addresses suggest one network: the same /24 of IPv4, or else the same /64, which on InfiniBand
/// is the subnet's prefix.
bool share_prefix(const PortSurvey& a, const PortSurvey& b);

struct PortPair {
  std::size_t own = 0;
  std::size_t peer = 0;
};

/// Each end's ports come with its best first. The two best are tried first. Where those can't reach each
/// other, the hosts probably have separate networks, so pairs whose addresses or names are alike come next.
/// Throws `Declined`, with the reason for the two best, if no pair could talk. `comes_first` is true at one
/// end.
std::vector<PortPair> pair_ports(const std::vector<PortSurvey>& own, const std::vector<PortSurvey>& peer,
                                 bool comes_first, const Settings::Verbs& settings);

}  // namespace tutti::runtime
