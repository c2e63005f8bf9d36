// What a group leaves with the control thread when it is freed, because a peer may still need it.
#pragma once

#include "runtime/base/system.hpp"

namespace tutti::runtime {

class Lingering {
 public:
  virtual ~Lingering() = default;

  /// Waits until what was sent has arrived, or until the deadline.
  virtual void drain(Clock::time_point /*deadline*/) {}
};

}  // namespace tutti::runtime
