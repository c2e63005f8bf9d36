#include "runtime/control/serial_set.hpp"

#include <algorithm>

namespace tutti::runtime {

void SerialSet::add(std::uint64_t number) {
  if (runs_.size() > sorted_ && number != 0 && runs_.back().last == number - 1) {
    runs_.back().last = number;
    return;
  }
  runs_.push_back({number, number});
  // Sorting this seldom costs each number a constant time.
  if (runs_.size() - sorted_ > 256 + sorted_ / 8) sort_and_join();
}

bool SerialSet::contains(std::uint64_t number) const {
  const auto unsorted = runs_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  const auto next = std::partition_point(runs_.begin(), unsorted, [&](Run run) { return run.last < number; });
  return (next != unsorted && next->first <= number) || std::any_of(unsorted, runs_.end(), [&](Run run) {
           return run.first <= number && number <= run.last;
         });
}

void SerialSet::sort_and_join() {
  const auto starts_earlier = [](Run a, Run b) { return a.first < b.first; };
  const auto unsorted = runs_.begin() + static_cast<std::ptrdiff_t>(sorted_);
  std::sort(unsorted, runs_.end(), starts_earlier);
  std::inplace_merge(runs_.begin(), unsorted, runs_.end(), starts_earlier);
  auto joined = runs_.begin();
  for (const Run run : runs_) {
    if (run.first <= joined->last || run.first - 1 == joined->last) {
      joined->last = std::max(joined->last, run.last);
    } else {
      *++joined = run;
    }
  }
  runs_.erase(joined + 1, runs_.end());
  sorted_ = runs_.size();
}

}  // namespace tutti::runtime
