// The word on which a process's waiting threads sleep. Peers on the same host map it, to wake them.
#pragma once

#include <poll.h>

#include <vector>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

class Doorbell {
 public:
  /// The word must outlive it.
  explicit Doorbell(std::uint32_t* word) : word_(word) {}

  /// Read this before the last look for work, and sleep on it.
  [[nodiscard]] std::uint32_t rings() const;
  void ring() const;
  void sleep(std::uint32_t rings_seen, Clock::duration longest) const;

 private:
  std::uint32_t* word_;
};

/// What will end a sleep.
struct Wakeups {
  std::uint32_t rings_seen = 0;
  bool doorbell = false;
  std::vector<pollfd> descriptors;
  Clock::duration longest{};

  /// Keeps its memory, so that waiting allocates nothing.
  void reset(std::uint32_t rings, Clock::duration at_most) {
    rings_seen = rings;
    doorbell = false;
    descriptors.clear();
    longest = at_most;
  }

  void sleep(const Doorbell& bell);
};

}  // namespace tutti::runtime
