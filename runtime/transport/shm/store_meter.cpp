#include "runtime/transport/shm/store_meter.hpp"

#include <algorithm>
#include <tutti/port/state.hpp>

namespace tutti::runtime {

void StoreMeter::record(double cost) {
  samples_[fills_left_] = cost;
  if (fills_left_ != 0) return;
  std::ranges::sort(samples_);
  chooser_.record(chooser_.next(), samples_[timed_fills / 2]);
  fills_left_ = chooser_.is_trial() ? static_cast<int>(engine::slot_count) + timed_fills : usual_fills;
}

}  // namespace tutti::runtime
