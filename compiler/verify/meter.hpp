// Counts the work and memory of a proof, so that one which is too large ends early, and alike on every rank.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <stdexcept>

namespace tutti::compiler {

class OverLimit : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Cost {
  std::int64_t work = 0;  ///< A unit takes about 10 ns.
  std::int64_t bytes = 0;

  /// Saturates.
  [[nodiscard]] Cost times(std::int64_t count) const {
    const std::int64_t most = std::numeric_limits<std::int64_t>::max() / std::max<std::int64_t>(count, 1);
    return {std::min(work, most) * count, std::min(bytes, most) * count};
  }
};

class Meter {
 public:
  /// Leaves room below 2 GiB for the allocator and for the rank being expanded.
  static constexpr std::int64_t max_bytes = std::int64_t{3} << 29;
  /// More ranks than this never fit that memory.
  static constexpr int max_ranks = 1 << 22;

  explicit Meter(std::int64_t max_work) : max_work_(max_work) {}

  [[nodiscard]] bool has_room(Cost cost) const {
    return cost.bytes <= max_bytes - spent_.bytes && cost.work <= work_left();
  }

  /// Throws `OverLimit` unless there is room for `cost` as well.
  void foresee(Cost cost) const {
    if (has_room(cost)) return;
    throw OverLimit(has_room({.bytes = cost.bytes}) ? "more than about five minutes"
                                                    : "more than 2 GiB of memory");
  }

  void spend(Cost cost) {
    foresee(cost);
    spent_ = {spent_.work + cost.work, spent_.bytes + cost.bytes};
  }

  /// Work adds up over cases, but each case frees its memory.
  void begin_case() { spent_.bytes = 0; }

  [[nodiscard]] std::int64_t work() const { return spent_.work; }
  [[nodiscard]] std::int64_t work_left() const { return max_work_ - spent_.work; }

 private:
  std::int64_t max_work_;
  Cost spent_;
};

}  // namespace tutti::compiler
