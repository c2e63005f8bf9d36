// Finds the addresses of a host whose name may resolve late, slowly, or to something else after a while.
#pragma once

#include <future>
#include <string>
#include <vector>

#include "runtime/control/addresses.hpp"

namespace tutti::runtime {

/// A look-up can't be interrupted and may take a minute, so each runs on a thread of its own.
class Resolver {
 public:
  explicit Resolver(const std::string& host);
  ~Resolver();
  Resolver(const Resolver&) = delete;
  Resolver& operator=(const Resolver&) = delete;

  /// Says whether the addresses have changed. While there are none, it waits a moment.
  bool advance();

  [[nodiscard]] const std::vector<IpAddress>& addresses() const { return addresses_; }
  /// Why there are none.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  struct Answer {
    std::vector<IpAddress> addresses;
    std::string failure;
  };

  static Answer look_up(const std::string& name, int flags);

  std::string name_;
  std::vector<IpAddress> addresses_;
  std::string failure_ = "the name server does not answer";
  std::future<Answer> answer_;
  std::thread thread_;
  Clock::time_point next_look_up_;
  Clock::duration pause_ = std::chrono::milliseconds{25};
};

}  // namespace tutti::runtime
