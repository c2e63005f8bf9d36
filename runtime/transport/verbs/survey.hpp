// Which RDMA ports there are, and how each would be used.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/settings.hpp"
#include "runtime/control/addresses.hpp"

namespace tutti::runtime {

class Verbs;

/// The bit of a partition key that marks a full member.
inline constexpr std::uint16_t full_member = 0x8000;
inline constexpr int smallest_mtu_bytes = 256;
/// A piece that is sent from its source is gathered from there and from its header.
inline constexpr int scatter_entries = 2;

struct PortSurvey {
  std::string device;
  int port = 0;         ///< 0 if the whole device is unusable.
  std::string problem;  ///< Why the port can't be used, and what to do; empty if it can.

  int numa_node = -1;       ///< -1 if it is not known.
  int max_completions = 0;  ///< In one queue.
  bool ethernet = false;
  bool needs_global_route = false;
  double gigabits = 0;
  int mtu_bytes = 0;
  std::uint32_t max_message_bytes = 0;
  std::uint16_t lid = 0;
  int gid_index = 0;
  IpAddress gid;         ///< A GID has the form of an IPv6 address.
  std::string gid_kind;  ///< Such as "RoCE v2, IPv4". Both ends of a link must have the same.
  int pkey_index = 0;
  std::uint16_t pkey = 0xffff;
};

/// The ports that the settings allow, the usable and the fastest first. Null `verbs` stands for libibverbs.
std::vector<PortSurvey> survey_ports(const Settings::Verbs& settings, const std::shared_ptr<Verbs>& verbs);

/// Takes an `ibv_port_attr`. The rate of XDR is in a member that only later versions of rdma-core have.
template <class Attributes>
double gigabits_of(const Attributes& attributes) {
  constexpr std::array lanes{1, 4, 8, 12, 2};
  constexpr std::array per_lane{2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0, 200.0};
  const auto pick = [](const auto& table, unsigned bit) {
    return table[std::min<std::size_t>(std::countr_zero(bit), table.size() - 1)];
  };
  unsigned speed = attributes.active_speed;
  if constexpr (requires { attributes.active_speed_ex; }) {
    if (attributes.active_speed_ex != 0) speed = attributes.active_speed_ex;
  }
  return speed == 0 ? 0 : pick(lanes, attributes.active_width) * pick(per_lane, speed);
}

/// Why no port of a survey can be used.
std::string why_no_port(const Settings::Verbs& settings, const std::vector<PortSurvey>& ports);

}  // namespace tutti::runtime
