#include "compiler/optimize/optimize.hpp"

#include <fmt/core.h>

#include <array>
#include <stdexcept>

#include "compiler/optimize/edit.hpp"
#include "compiler/optimize/passes.hpp"

namespace tutti::compiler {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Schedule&, const Target&);
};

constexpr std::array<Pass, 10> passes{{
    {"drop_self_copies", drop_self_copies},
    {"output_to_scratch", output_to_scratch},
    {"forward_input", forward_input},
    {"drop_dead_copies", drop_dead_copies},
    {"scratch_to_output", scratch_to_output},
    {"make_in_place_safe", make_in_place_safe},
    {"snapshot_sources", snapshot_sources},
    {"overlap_copies", overlap_copies},
    {"shrink_scratch", shrink_scratch},
    {"merge_runs", merge_runs},
}};

void require_allowed(const Schedule& schedule, const Target& target) {
  if (target.overlap == Overlap::none) return;
  const std::vector<Overlap> allowed =
      allowed_overlaps(schedule.kind, schedule.rank, schedule.root, target.uneven);
  if (std::find(allowed.begin(), allowed.end(), target.overlap) != allowed.end()) return;
  throw std::invalid_argument(fmt::format("input and output can't overlap in this way on rank {} of this {}",
                                          schedule.rank, dsl::traits(schedule.kind).name));
}

}  // namespace

std::vector<Overlap> allowed_overlaps(dsl::Kind kind, int rank, int root, bool uneven) {
  if (!dsl::has_input(kind, rank, root) || !dsl::has_result(kind, rank, root)) return {};
  if (dsl::traits(kind).input == dsl::traits(kind).output) return {Overlap::at_start};
  // With uneven rows, a result at the start of `input` would not line up with its blocks.
  if (kind == dsl::Kind::reduce_scatter && !uneven) return {Overlap::at_start, Overlap::at_own_row};
  return {Overlap::at_own_row};
}

void optimize(Schedule& schedule, const Target& target, const PassLog& log) {
  require_allowed(schedule, target);
  for (const Pass& pass : passes) {
    pass.run(schedule, target);
    tidy(schedule);
    if (log) log(pass.name, schedule);
  }
}

}  // namespace tutti::compiler
