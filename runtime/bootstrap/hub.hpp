// An allgather in the shape of a star: each rank sends its share along its spoke, and the hub sends all
// shares to all. The hub is `tutti run`, or rank 0.
#pragma once

#include <poll.h>

#include "runtime/base/start_deadline.hpp"
#include "runtime/control/connection.hpp"

namespace tutti::runtime {

/// Returns when one of them is ready, a signal has come, or the time is up.
void wait_until(std::vector<pollfd>& descriptors, Clock::time_point deadline);

/// Sends what the socket takes, and says what to wait for next.
pollfd flush_and_watch(Connection& connection);

/// Such as "rank 2" or "ranks 2, 3, 5 and 40 more".
std::string name_ranks(const std::vector<int>& ranks);

/// Never blocks. Once an exchange has failed, so do all later ones.
class Hub {
 public:
  /// What a broken connection means.
  enum class Loss : std::uint8_t { rank_is_gone, rank_may_return };

  explicit Hub(int size, Loss loss = Loss::rank_is_gone)
      : seats_(static_cast<std::size_t>(size)), loss_(loss) {}

  /// A rank that comes back says how many exchanges it has had the result of, and sends its share again.
  void seat(int rank, Connection connection, std::uint64_t exchanges = 0);
  /// It first reads what has come.
  bool is_connected(int rank);
  [[nodiscard]] std::uint64_t exchanges() const { return exchanges_; }
  /// How many ranks have closed their connection in good order, or were dismissed.
  [[nodiscard]] int count_hang_ups() const;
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
    bool has_hung_up = false;
    bool lacks_result = false;  ///< Of the last exchange, so its next share is that exchange's once more.
    /// The bytes at the end of the result that its connection has yet to get.
    std::size_t result_to_send = 0;
  };

  void listen_to(int rank);
  void finish_exchange();
  void send_result(Seat& seat) const;
  [[nodiscard]] std::vector<int> absent() const;

  std::vector<Seat> seats_;
  Loss loss_;
  std::uint64_t exchanges_ = 0;
  std::string result_;  ///< Of the last.
  std::optional<Error> failure_;
};

struct Spoke {
  Connection& connection;
  std::string hub_name;
  int size;
  const Settings& settings;
  /// If this rank has to serve the hub: does what `Hub::serve` does.
  std::function<bool(std::vector<pollfd>&)> serve_hub = {};
  /// If the connection can be made again: does so, or returns nothing if it is no use.
  std::function<std::optional<Connection>(const ConnectionLost&, StartDeadline&)> reconnect = {};

  void allgather(const void* mine, void* all, std::size_t bytes) const;
};

}  // namespace tutti::runtime
