// The yardstick for short calls: two processes swap one cache line each, and do nothing else.
#pragma once

#include "runtime/base/system.hpp"
#include "tools/command/bench/team.hpp"

namespace tutti::bench {

class BareExchange {
 public:
  /// Make it before the two ranks are forked.
  BareExchange();

  /// The slower rank's mean seconds per exchange.
  double time_batch(Team& team, std::size_t exchanges);

 private:
  runtime::Mapping memory_;
  std::uint64_t sequence_ = 0;
};

}  // namespace tutti::bench
