// Chooses the cheaper of two ways of doing the same work. What each costs can change while a job runs, for
// instance when the system moves a rank to another core, so the dearer way gets a trial now and then.
#pragma once

#include <array>
#include <cstddef>

namespace tutti::runtime {

class WayChooser {
 public:
  /// 0 or 1. Way 0 is taken first.
  using Way = std::size_t;

  struct Habits {
    /// By way: what its measured cost is multiplied by, for the work that the measurement does not see.
    std::array<double, 2> weights;
    /// By way: while it is the dearer, it gets a trial after 1, 2, 4 and at last this many uses of the other.
    std::array<int, 2> longest_waits;
    /// Page faults and lost time slices only ever add to a cost. So an estimate falls at once, but rises by
    /// at most this factor for each measurement.
    double fastest_rise;
    /// When the ways change places, the waits start again from 1.
    bool doubts_a_change;
  };

  /// The habits must outlive it.
  explicit WayChooser(const Habits& habits) : habits_(&habits) {}

  [[nodiscard]] bool is_trial() const { return uses_since_trial_ == wait_; }
  [[nodiscard]] Way next() const { return is_trial() ? 1 - cheaper_ : cheaper_; }
  /// In any unit, as long as it is always the same.
  void record(Way way, double cost);

 private:
  const Habits* habits_;
  std::array<double, 2> costs_{};  ///< 0 for a way that has not been tried.
  Way cheaper_ = 0;
  int uses_since_trial_ = 0;
  int wait_ = 1;
};

}  // namespace tutti::runtime
