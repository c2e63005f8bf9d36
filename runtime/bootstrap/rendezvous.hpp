// Ranks meet at rank 0, on a port next to MASTER_PORT, since torchrun's own store holds that one.
//
// Rank 0 speaks first, so nothing is ever sent to a stranger's service: it sends a challenge, the caller
// answers with its claim, and rank 0 welcomes it. Claim and welcome each carry an HMAC, keyed with
// TUTTI_SECRET, over both ends' random numbers.
#pragma once

#include "runtime/bootstrap/hub.hpp"

namespace tutti::runtime {

/// What the environment says of the meeting.
struct Rendezvous {
  int rank = 0;
  int size = 0;
  std::string host;
  std::vector<IpAddress> addresses;
  int first_port = 0;
  int last_port = 0;
  /// Tells this job from one whose ports overlap, and from its own earlier attempts.
  std::string name;
  std::string secret;

  [[nodiscard]] std::string place() const;
  [[nodiscard]] std::string sign(std::string_view role, const std::string& transcript) const;
  [[nodiscard]] bool is_signed(std::string_view role, const std::string& transcript,
                               const std::string& proof) const;
};

std::string make_nonce();

/// A caller's attempt at one address and port, made again and again until rank 0 is there.
class Knock {
 public:
  Knock(const Rendezvous& job, const SocketAddress& address) : job_(&job), address_(address) {}

  /// The connection, once rank 0 has welcomed it; else adds what to wait for. Throws if the secrets differ.
  std::optional<Connection> advance(std::vector<pollfd>& awaited);

  [[nodiscard]] Clock::time_point next_dial() const { return next_dial_; }
  [[nodiscard]] const std::string& outcome() const { return outcome_; }

 private:
  void dial();
  void hang_up(std::string reason);
  void claim(Packet& challenge);
  std::optional<std::string> read_welcome();

  const Rendezvous* job_;
  SocketAddress address_;
  std::optional<Connection> connection_;
  std::string transcript_;
  Clock::time_point next_dial_;
  Clock::duration pause_ = std::chrono::milliseconds{2};
  std::string outcome_ = "no answer";
};

/// Rank 0's side: seats all other ranks at the hub. Returns the address at which they reached it.
std::optional<IpAddress> receive_ranks(const Rendezvous& job, Hub& hub, const Settings& settings);

}  // namespace tutti::runtime
