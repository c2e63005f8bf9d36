// The time of a call under the LogGP model, extended by NICs that a host's ranks share and by the verbs
// protocol.
#pragma once

#include <cstdint>
#include <span>

#include "compiler/cost/outline.hpp"

namespace tutti::compiler {

/// All in nanoseconds.
struct LogGP {
  double latency = 0;       ///< L
  double overhead = 0;      ///< o: a message takes this much of a processor, at each end.
  double gap = 0;           ///< g: between the messages of one port, in each direction.
  double gap_per_byte = 0;  ///< G
};

/// Nanoseconds for each byte.
struct LocalWork {
  double copy = 0;
  double reduce = 0;

  [[nodiscard]] double per_byte(const Outline::Entry& entry) const {
    if (entry.reduces()) return reduce;
    return entry.action == Action::copy ? copy : 0;
  }
};

/// The defaults are round figures for a server on a network of 100 Gbit/s.
struct Model {
  /// Inside a host, each rank has a port of its own.
  LogGP inside{.latency = 100, .overhead = 20, .gap = 10, .gap_per_byte = 0.05};
  /// Between hosts, the ports are the NICs.
  LogGP between{.latency = 1000, .overhead = 150, .gap = 50, .gap_per_byte = 0.08};
  LocalWork local{.copy = 0.03, .reduce = 0.05};
  int nics = 1;                ///< On each host. Each serves an equal run of the host's ranks.
  bool stable_memory = false;  ///< The call's buffers stay registered, so long messages need no copies.
};

/// Nanoseconds from a common start until the last rank is done. The outline must have played to its end, and
/// `hosts` has each rank's host.
double predict(const Outline& outline, const Ruler& ruler, const Model& model, std::span<const int> hosts);

/// How often the longest chain of events crosses the network: the call's time over the latency, if only that
/// counted.
std::uint64_t count_trips(const Outline& outline, const Ruler& ruler, bool stable_memory,
                          std::span<const int> hosts);

}  // namespace tutti::compiler
