#include "runtime/transport/shm/store_meter.hpp"

#include <algorithm>

namespace tutti::runtime {

void StoreMeter::record(double cost) {
  samples_[fills_left_] = cost;
  if (fills_left_ != 0) return;
  std::ranges::sort(samples_);
  chooser_.record(chooser_.next(), samples_[timed_fills / 2]);
  fills_left_ = chooser_.is_trial() ? timed_fills : usual_fills;
}

}  // namespace tutti::runtime
