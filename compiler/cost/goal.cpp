#include "compiler/cost/goal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

namespace tutti::compiler {
namespace {

using Entry = Outline::Entry;

/// Each step is its messages and then one `calc`, which the next step's messages require.
void write_goal_rank(std::FILE* file, const Outline& outline, int rank, std::span<const std::uint64_t> bytes,
                     const LocalWork& local) {
  fmt::print(file, "\nrank {} {{\nstep0: calc 0\n", rank);
  int steps = 0;
  for (std::uint32_t next = outline.start_of(rank); next != outline.start_of(rank + 1); ++steps) {
    double work = 0;
    std::string requirements = fmt::format("step{} requires step{}\n", steps + 1, steps);
    for (const Entry& entry : outline.step_at(next)) {
      const std::uint32_t index = next++;
      const auto length = static_cast<double>(bytes[entry.extent]);
      work += length * local.per_byte(entry);
      if (entry.peer == rank && entry.receives()) work += length * local.copy;
      if (!entry.is_message() || entry.peer == rank) continue;
      // The tag is the send's place in its rank. LogGOPSim charges G for all bytes but one, so one must
      // exist.
      const std::uint32_t tag =
          entry.receives() ? entry.other_half - outline.start_of(entry.peer) : index - outline.start_of(rank);
      const std::uint32_t label = index - outline.start_of(rank);
      fmt::print(file, "m{0}: {1} {2}b {3} {4} tag {5}\nm{0} requires step{6}\n", label,
                 entry.receives() ? "recv" : "send", std::max<std::uint64_t>(bytes[entry.extent], 1),
                 entry.receives() ? "from" : "to", entry.peer, tag, steps);
      requirements += fmt::format("step{} requires m{}\n", steps + 1, label);
    }
    fmt::print(file, "step{}: calc {:.0f}\n{}", steps + 1, work, requirements);
  }
  fmt::print(file, "}}\n");
}

}  // namespace

void write_goal(std::FILE* file, const Outline& outline, const Ruler& ruler, const LocalWork& local) {
  const std::vector<std::uint64_t> bytes = ruler.bytes(outline);
  fmt::print(file, "num_ranks {}\n", outline.size());
  for (int rank = 0; rank < outline.size(); ++rank) write_goal_rank(file, outline, rank, bytes, local);
}

}  // namespace tutti::compiler
