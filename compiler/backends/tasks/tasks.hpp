// A task list: one rank's part of a call, as operations that a network card starts by itself.
//
// A task starts when a counter reaches its threshold, and advances a counter by one when it is done. A rank
// has one counter for its `progress`, and two for each peer:
//
// - `turn` starts the writes to the peer. It is advanced once by the peer's grant, which says that the peer
//   is ready for the next message, and once by this rank when the message is. So message k starts at 2k + 2.
// - `arrivals` is advanced by the peer's writes.
//
// Thresholds are relative to the counters' values when the call begins. The next call adds the `totals`, so
// it may be posted while this one runs.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "compiler/plan/program.hpp"

namespace tutti::compiler {

/// A fourth buffer, beside the plan's three. Messages are put together there, and wait there to be applied.
inline constexpr std::uint8_t staging_buffer = 3;

struct TaskList {
  struct Place {
    std::uint8_t buffer = 0;
    std::int64_t offset = 0;  ///< In bytes.
    bool operator==(const Place&) const = default;
  };

  enum class Action : std::uint8_t {
    add,     ///< Only advances its counter.
    grant,   ///< Advances this rank's `turn` at the peer.
    write,   ///< Sends `source` to the peer's inbox for this message.
    copy,    ///< A write to this rank itself: target = source.
    reduce,  ///< An atomic on this rank itself: target = target combined with source.
    // A floating-point atomic may give any quiet NaN, and the other engines give one: positive, with no
    // payload. Integer atomics on the result's bits put that right, in this order.
    clear_positive_nans,  ///< A signed minimum with the positive NaN.
    clear_negative_nans,  ///< An unsigned minimum with the negative NaN.
    negate_nans,          ///< A swap of the negative NaN for the positive one.
  };

  struct Task {
    Action action = Action::add;
    std::uint32_t trigger = 0;
    std::uint64_t threshold = 0;
    std::uint32_t advances = 0;
    std::uint32_t link = 0;     ///< Of a grant or a write: an index into `peers`.
    std::uint32_t message = 0;  ///< And its number among the call's, on that link and in that direction.
    Place source;
    Place target;
    std::uint64_t bytes = 0;
    std::uint32_t operation = Plan::none;  ///< The plan's, if it comes from one.

    [[nodiscard]] bool is_atomic() const { return action >= Action::reduce; }
    [[nodiscard]] bool is_local() const { return action >= Action::copy; }
  };

  /// The memory that one message may be written to. The write advances the link's `arrivals`.
  struct Inbox {
    std::uint32_t link = 0;
    std::uint32_t message = 0;
    Place place;
    std::uint64_t bytes = 0;
    std::uint32_t operation = 0;
  };

  static constexpr std::uint32_t progress = 0;
  static constexpr std::uint32_t turn(std::uint32_t link) { return 1 + 2 * link; }
  static constexpr std::uint32_t arrivals(std::uint32_t link) { return 2 + 2 * link; }
  /// Of any counter but `progress`.
  static constexpr std::uint32_t link_of(std::uint32_t counter) { return (counter - 1) / 2; }

  std::vector<int> peers;
  std::vector<Task> tasks;
  std::vector<Inbox> inboxes;
  /// How far a call advances each counter. It is done when `progress` has reached its total.
  std::vector<std::uint64_t> totals;
  std::size_t element_bytes = 1;
  std::uint64_t scratch_bytes = 0;
  std::uint64_t staging_bytes = 0;
};

struct TaskOptions {
  static constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t atomic_elements = unlimited;  ///< The most that one atomic covers.
  std::uint64_t width = unlimited;            ///< The most local tasks that may start together.
  /// The elements of the result, if they are floating-point numbers and the kind reduces; else 0.
  std::uint64_t floating_elements = 0;
};

/// The operator must commute to the bit, since an atomic can't be told which operand comes first.
TaskList lower_to_tasks(const Program& program, const TaskOptions& options);
/// For a list that will not run, and so needs no reduction or signature.
TaskList lower_to_tasks(std::shared_ptr<const Plan> plan, const Layout& layout, const TaskOptions& options);

/// How many tasks a list with atomics of any length would have if they covered `atomic_elements` at most. It
/// takes no longer for a long call than for a short one.
std::uint64_t count_tasks(const TaskList& list, std::uint64_t atomic_elements);

/// Such as "turn[3]", where 3 is the peer.
std::string counter_name(const TaskList& list, std::uint32_t counter);

/// A listing of the counters, the inboxes and the tasks, with the source line of each.
std::string to_text(const TaskList& list, const Plan& plan);

}  // namespace tutti::compiler
