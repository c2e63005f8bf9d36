#include "runtime/transport/verbs/pairing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tutti/port/verbs.hpp>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {
namespace {

/// Empty if they could.
std::string why_cannot_talk(const PortSurvey& own, const PortSurvey& peer, const Settings::Verbs& settings) {
  if (own.gid_kind != peer.gid_kind) {
    return fmt::format(
        "one end has a GID for {} and the other for {}; see TUTTI_VERBS_DEVICE and TUTTI_VERBS_GID_INDEX",
        own.gid_kind, peer.gid_kind);
  }
  if (((own.pkey ^ peer.pkey) & ~full_member) != 0 || ((own.pkey | peer.pkey) & full_member) == 0)
    return fmt::format("the partition keys {:#x} and {:#x} can't talk; see TUTTI_VERBS_PKEY", own.pkey,
                       peer.pkey);
  const std::uint32_t longest = std::min(own.max_message_bytes, peer.max_message_bytes);
  if (longest < engine::verbs::stamp_bytes + settings.slot_bytes)
    return fmt::format("a message may have only {} bytes; lower TUTTI_VERBS_SLOT_BYTES", longest);
  return {};
}

}  // namespace

bool share_prefix(const PortSurvey& a, const PortSurvey& b) {
  const std::size_t prefix_bytes = a.gid.is_v4() ? 15 : 8;
  return std::equal(a.gid.bytes.begin(), a.gid.bytes.begin() + prefix_bytes, b.gid.bytes.begin());
}

void put_ports(Packet& packet, const std::vector<PortSurvey>& ports) {
  packet.put(static_cast<std::uint8_t>(ports.size()));
  for (const PortSurvey& port : ports) {
    packet.put(port.device).put(port.port).put(port.gid_kind).put(port.pkey).put(port.mtu_bytes);
    packet.put(port.max_message_bytes).put(port.lid).put(port.needs_global_route);
    for (const std::uint8_t byte : port.gid.bytes) packet.put(byte);
  }
}

std::vector<PortSurvey> get_ports(Packet& packet) {
  std::vector<PortSurvey> ports(packet.get<std::uint8_t>());
  for (PortSurvey& port : ports) {
    port.device = packet.get_text();
    port.port = packet.get<int>();
    port.gid_kind = packet.get_text();
    port.pkey = packet.get<std::uint16_t>();
    port.mtu_bytes = std::max(packet.get<int>(), smallest_mtu_bytes);
    port.max_message_bytes = packet.get<std::uint32_t>();
    port.lid = packet.get<std::uint16_t>();
    port.needs_global_route = packet.get<bool>();
    for (std::uint8_t& byte : port.gid.bytes) byte = packet.get<std::uint8_t>();
  }
  return ports;
}

std::vector<PortPair> pair_ports(const std::vector<PortSurvey>& own, const std::vector<PortSurvey>& peer,
                                 bool comes_first, const Settings::Verbs& settings) {
  std::vector<PortPair> pairs;
  for (std::size_t i = 0; i < own.size(); ++i) {
    for (std::size_t j = 0; j < peer.size(); ++j) {
      if (why_cannot_talk(own[i], peer[j], settings).empty()) pairs.push_back({i, j});
    }
  }
  if (pairs.empty()) {
    throw Declined(peer.empty() ? "the peer has no port" : why_cannot_talk(own[0], peer[0], settings),
                   Declined::Kind::broken);
  }
  // Every member of this key is the same at both ends.
  std::ranges::sort(pairs, {}, [&](PortPair pair) {
    const PortSurvey& a = own[pair.own];
    const PortSurvey& b = peer[pair.peer];
    const std::size_t places = pair.own + pair.peer;
    const bool named_alike = a.device == b.device && a.port == b.port;
    return std::tuple{places != 0, !share_prefix(a, b), !named_alike, places,
                      comes_first ? pair.own : pair.peer};
  });
  return pairs;
}

}  // namespace tutti::runtime
