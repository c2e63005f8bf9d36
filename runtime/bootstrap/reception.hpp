// Rank 0's side of the rendezvous.
#pragma once

#include <list>

#include "runtime/bootstrap/rendezvous.hpp"

namespace tutti::runtime {

/// Seats the other ranks at the hub. It stays open until the group has formed, for a rank whose connection
/// breaks and who comes back.
class Reception {
 public:
  /// The first two must outlive it. Throws if it can't listen.
  Reception(const Rendezvous& job, Hub& hub, const Settings& settings);

  /// Returns once all have come, with the address at which they reached this host.
  std::optional<IpAddress> admit_all();
  /// Serves the callers and the hub, as `Hub::serve` does.
  bool serve(std::vector<pollfd>& awaited);
  /// Waits briefly for the others to hang up, since one may still come back for the last exchange's result.
  void see_all_off() noexcept;

 private:
  struct Caller {
    Connection connection;
    std::string nonce;
  };

  struct Guest {
    std::string identity;  ///< Empty until the rank has come.
    std::optional<Clock::duration> away_since;
  };

  struct Claim {
    int rank;
    int size;
    std::uint64_t exchanges;
    std::string identity;
  };

  void open();
  bool listen(const std::vector<IpAddress>& addresses);
  void listen_for_other_hosts();
  void wait_for_all();
  [[nodiscard]] std::string state() const;
  Clock::time_point look_for_twin(std::vector<pollfd>& awaited);
  void accept_callers(std::vector<pollfd>& awaited);
  bool hear(Caller& caller);
  void admit(Connection connection, const Claim& claim);
  void dismiss_those_who_stay_away();

  const Rendezvous& job_;
  Hub& hub_;
  const Settings& settings_;
  StartDeadline deadline_;
  std::string meeting_;
  std::vector<Descriptor> listeners_;
  std::uint16_t port_ = 0;
  std::list<Caller> callers_;
  std::vector<Guest> guests_;
  int missing_;
  std::vector<Knock> taken_ports_;
  std::string last_refusal_;
  std::optional<IpAddress> route_;
  std::optional<Error> shortage_;
  bool is_on_loopback_ = false;
  bool taken_ = false;
  bool refused_ = false;
};

}  // namespace tutti::runtime
