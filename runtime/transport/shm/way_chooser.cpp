#include "runtime/transport/shm/way_chooser.hpp"

#include <algorithm>

namespace tutti::runtime {

void WayChooser::record(Way way, double cost) {
  cost *= habits_->weights[way];
  costs_[way] = costs_[way] == 0 ? cost : std::min(cost, costs_[way] * habits_->fastest_rise);

  const Way other = 1 - way;
  const Way was_cheaper = cheaper_;
  cheaper_ = costs_[other] != 0 && costs_[other] <= costs_[way] ? other : way;
  if (cheaper_ != was_cheaper && habits_->doubts_a_change) {
    wait_ = 1;
    uses_since_trial_ = 0;
  } else if (way == cheaper_) {
    uses_since_trial_ = std::min(uses_since_trial_ + 1, wait_);
  } else {
    wait_ = std::min(2 * wait_, habits_->longest_waits[way]);
    uses_since_trial_ = 0;
  }
}

}  // namespace tutti::runtime
