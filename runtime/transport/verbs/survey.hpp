// Which RDMA ports there are, and how each would be used.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/settings.hpp"
#include "runtime/control/addresses.hpp"

namespace tutti::runtime {

class Verbs;

struct PortSurvey {
  std::string device;
  int port = 0;         ///< 0 if the whole device is unusable.
  std::string problem;  ///< Why the port can't be used, and what to do; empty if it can.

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

/// The ports that the settings allow, the best first. Null `verbs` stands for libibverbs.
std::vector<PortSurvey> survey_ports(const Settings::Verbs& settings, const std::shared_ptr<Verbs>& verbs);

/// Why no port of a survey can be used.
std::string why_no_port(const Settings::Verbs& settings, const std::vector<PortSurvey>& ports);

}  // namespace tutti::runtime
