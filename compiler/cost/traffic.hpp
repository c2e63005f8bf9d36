// What one call sends between hosts.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/cost/outline.hpp"

namespace tutti::compiler {

/// Hosts numbered from 0, in order of their first ranks.
struct HostNumbers {
  std::vector<int> of_rank;
  std::vector<int> sizes;  ///< How many ranks each has.

  /// From each rank's host under any numbering.
  explicit HostNumbers(std::span<const int> hosts);
};

struct NetworkTraffic {
  std::uint64_t messages = 0;  ///< Of all hosts, as is the next.
  std::uint64_t bytes = 0;
  /// This and the next are for the host, and the direction, where they are highest.
  std::uint64_t host_messages = 0;
  std::uint64_t host_bytes = 0;
};

/// `hosts` has each rank's host. Throws `std::overflow_error` as `add_bytes` does.
NetworkTraffic count_traffic(const Outline& outline, const Ruler& ruler, std::span<const int> hosts);

}  // namespace tutti::compiler
