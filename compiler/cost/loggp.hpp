// The time of a call under the LogGP model, and its export for the simulator LogGOPSim.
#pragma once

#include <cstdio>

#include "compiler/cost/outline.hpp"

namespace tutti::compiler {

/// All in nanoseconds.
struct LogGP {
  double latency = 0;       ///< L
  double overhead = 0;      ///< o: a message takes this much of a processor, at each end.
  double gap = 0;           ///< g: between the messages of one rank, in each direction.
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
  LogGP inside{.latency = 100, .overhead = 20, .gap = 10, .gap_per_byte = 0.05};
  LogGP between{.latency = 1000, .overhead = 150, .gap = 50, .gap_per_byte = 0.08};
  LocalWork local{.copy = 0.03, .reduce = 0.05};
};

/// Nanoseconds from a common start until the last rank is done. The outline must have played to its end, and
/// `hosts` has each rank's host.
double predict(const Outline& outline, const Ruler& ruler, const Model& model, std::span<const int> hosts);

/// Writes the call in GOAL, with its local work in nanoseconds.
void write_goal(std::FILE* file, const Outline& outline, const Ruler& ruler, const LocalWork& local);

}  // namespace tutti::compiler
