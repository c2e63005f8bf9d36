// Proves the task lists of a sound schedule.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "compiler/backends/tasks/tasks.hpp"
#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

/// The call whose lists are proved. The defaults are small enough to cut atomics and waves in two.
struct TaskTrial {
  /// Elements in a row. By default one more than there are pieces, so that those differ in length.
  std::optional<std::uint64_t> count;
  std::uint64_t atomic_elements = 3;
  std::uint64_t width = 4;
  /// Tests plant faults with it.
  std::function<void(int rank, TaskList&)> alter;
};

struct TaskVerdict {
  std::optional<Failure> failure;  ///< Always a compiler bug.
  bool too_large = false;          ///< Nothing was proved.
  double work = 0;                 ///< Counted, not timed. A unit takes about a nanosecond.
};

/// Shows that the lists of all ranks, over repeated calls, finish with the results of the source in every
/// order that their counters allow. It tries each rank with each way in which its buffers may overlap, and
/// with uneven rows if the schedule takes them. The schedule must be sound for this case, or refuse it.
TaskVerdict prove_tasks(const dsl::Definition& definition, const Case& group, const TaskTrial& trial = {});

struct TaskSweep {
  std::optional<Failure> failure;
  std::optional<int> too_large_from;  ///< The size at which it stopped.
};

/// For the cases of a sound sweep, by ascending size and root. It takes a few seconds at most: it tries one
/// root in all but small groups, and stops when its work is spent.
TaskSweep prove_tasks(const dsl::Definition& definition, std::span<const Case> cases);

}  // namespace tutti::compiler
