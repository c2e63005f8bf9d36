// The attempts to connect to one process: which address comes next, when, and when it is no use.
#pragma once

#include <string>
#include <vector>

#include "runtime/base/waiting_clock.hpp"
#include "runtime/control/addresses.hpp"

namespace tutti::runtime {

/// It goes round the addresses for as long as anything but a refusal is in the way. A refusal means that
/// nobody listens: the process has gone, or the address is not its own.
class Dial {
 public:
  using Time = WaitingClock::Time;

  /// A process that `has_answered` before is known to have a way to it, so a lost route is a passing fault.
  Dial(const std::vector<SocketAddress>& addresses, bool has_answered);

  [[nodiscard]] const SocketAddress& address() const { return targets_[turn_].address; }
  /// How long an attempt may go without a connection.
  [[nodiscard]] Clock::duration time_for_attempt() const;

  /// Takes the attempt's `errno`, moves on to the next, and returns the pause before that.
  Clock::duration note_failure(int error, std::string reason, Time now);
  /// The process has closed a connection without a word, as the kernel does for one that is killed. Its host
  /// may go the same way before it can refuse us.
  void note_hang_up(Time now);
  void note_sign_of_life() { hopeless_at_ = WaitingClock::never; }

  /// When to give up, if nothing changes.
  [[nodiscard]] Time hopeless_at() const { return hopeless_at_; }
  /// The latest failure at each address; empty if there was none.
  [[nodiscard]] std::string failures() const;

 private:
  struct Target {
    SocketAddress address;
    int error = 0;
    std::string reason;
  };

  void judge(Time now);

  std::vector<Target> targets_;
  bool has_answered_;
  std::size_t turn_ = 0;
  int rounds_ = 0;
  Time hopeless_at_ = WaitingClock::never;
};

}  // namespace tutti::runtime
