// An allgather in the shape of a star: each rank sends its share along its spoke, and the hub sends all
// shares to all. The hub is `tutti run`, or rank 0.
#pragma once

#include <poll.h>

#include "runtime/base/settings.hpp"
#include "runtime/control/connection.hpp"

namespace tutti::runtime {

/// The deadline of one wait during a job's start. TUTTI_TIMEOUT sets it, and TUTTI_STALL_WARNING a warning
/// before it.
class StartDeadline {
 public:
  explicit StartDeadline(const Settings& settings);

  [[nodiscard]] bool has_run_out() const { return Clock::now() >= deadline_; }
  void end_in(Clock::duration time) { deadline_ = Clock::now() + time; }
  [[nodiscard]] Error timed_out(std::string_view what) const;

  /// Warns with `state` if that is due, and says when to look again.
  Clock::time_point next_look(const std::function<std::string()>& state);

 private:
  const Settings& settings_;
  Clock::time_point deadline_;
  Clock::time_point warning_;
};

/// Returns when one of them is ready, a signal has come, or the time is up.
void wait_until(std::vector<pollfd>& descriptors, Clock::time_point deadline);

/// Sends what the socket takes, and says what to wait for next.
pollfd flush_and_watch(Connection& connection);

/// Such as "rank 2" or "ranks 2, 3, 5 and 40 more".
std::string name_ranks(const std::vector<int>& ranks);

/// Never blocks. Once an exchange has failed, so do all later ones.
class Hub {
 public:
  explicit Hub(int size) : seats_(static_cast<std::size_t>(size)) {}

  void seat(int rank, Connection connection);
  [[nodiscard]] bool is_seated(int rank) const { return seats_.at(rank).connection || seats_.at(rank).gone; }
  /// Exchanges that lack this rank's share fail.
  void dismiss(int rank);

  /// Tells every rank, also those that are seated later.
  void fail(const Error& error);
  /// Tells a caller for whom there is no seat of the failure.
  void turn_away(Connection connection) const;
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

  /// Does what can be done, adds what to wait for, and says whether anything is still unsent.
  bool serve(std::vector<pollfd>& awaited);

 private:
  struct Seat {
    std::optional<Connection> connection;
    std::optional<std::string> share;
    bool gone = false;
  };

  void listen_to(int rank);
  void finish_exchange();
  [[nodiscard]] std::vector<int> absent() const;

  std::vector<Seat> seats_;
  std::optional<Error> failure_;
};

struct Spoke {
  Connection& connection;
  std::string hub_name;
  int size;
  const Settings& settings;
  /// The hub, if this rank has to serve it.
  Hub* hub = nullptr;

  void allgather(const void* mine, void* all, std::size_t bytes) const;
};

}  // namespace tutti::runtime
