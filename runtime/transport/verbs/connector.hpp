// The set-up of a verbs link. Two ports may be active and yet have no path between them, or one that drops
// long packets, so the ends try pairs of ports in step until packets of full length pass both ways.
#pragma once

#include <deque>

#include "runtime/transport/verbs/credit_link.hpp"
#include "runtime/transport/verbs/devices.hpp"
#include "runtime/transport/verbs/pairing.hpp"

namespace tutti::runtime {

class Connector {
 public:
  Connector(CreditLink& link, std::uint64_t peer_process, Devices& devices, CompletionQueues& queues)
      : link_(link), peer_process_(peer_process), devices_(devices), queues_(queues) {}

  /// Never waits for the peer. True once the link works; throws `Declined` if no pair of ports does.
  bool advance(Handshake& handshake);

 private:
  /// Each stage sends one note, and ends with the peer's note of the same stage.
  enum class Stage : std::uint8_t { ports, offer, joining, probing };
  enum class Verdict : std::uint8_t { works, drops_long_packets, fails };

  struct Trial {
    std::size_t pair = 0;  ///< An index into `pairs_`.
    int mtu_bytes = 0;
    Clock::duration patience{};
  };

  /// The note of the current stage, once it is ready.
  std::optional<Packet> own_note();
  std::optional<Packet> join();
  std::optional<Packet> await_probes();
  Packet tell(Verdict verdict, std::string reason = {});
  /// These take the peer's note. The second says whether both ends can go on, and else moves to the next
  /// trial.
  void plan_trials(Packet& note);
  bool take_verdict(Packet& note);

  [[nodiscard]] const PortSurvey& peer_port() const { return peer_ports_[pairs_[trials_.front().pair].peer]; }
  [[nodiscard]] Clock::duration time_for_address_lookup() const;
  [[nodiscard]] int mtu_of(std::size_t pair) const;

  CreditLink& link_;
  std::uint64_t peer_process_;
  Devices& devices_;
  CompletionQueues& queues_;

  Stage stage_ = Stage::ports;
  bool has_spoken_ = false;  ///< In this stage.
  Clock::time_point deadline_;
  std::optional<Devices::Path> known_path_;
  bool knows_of_no_path_ = false;
  std::vector<PortSurvey> peer_ports_;
  std::vector<PortPair> pairs_;
  std::deque<Trial> trials_;
  std::string peer_offer_;
  Verdict verdict_ = Verdict::works;
  std::string reason_;
  std::string first_reason_;
};

}  // namespace tutti::runtime
