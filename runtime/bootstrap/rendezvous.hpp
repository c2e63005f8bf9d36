// Ranks meet at rank 0, on a port next to MASTER_PORT, since torchrun's own store holds that one.
//
// Rank 0 speaks first, so nothing is ever sent to a stranger's service: it sends a challenge, the caller
// answers with its claim, and rank 0 welcomes it. Claim and welcome each carry an HMAC, keyed with
// TUTTI_SECRET, over both ends' random numbers. A rank whose connection breaks comes back in the same way.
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
  /// Tells this job from one whose ports overlap. It has no TORCHELASTIC_RESTART_COUNT, since each of
  /// torchrun's agents counts by itself, and ends its old workers before any new one starts.
  std::string name;
  std::string secret;

  /// Random; tells a rank that comes back from another process with its number.
  std::string identity;
  /// Random too: rank 0's name for the meeting, once it has welcomed this rank. A job may meet many times.
  std::string meeting;
  std::uint64_t exchanges = 0;  ///< Those whose result this rank has had.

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
  /// Whether the last attempt found nobody there, or somebody else.
  [[nodiscard]] bool was_refused() const { return was_refused_; }
  [[nodiscard]] const SocketAddress& address() const { return address_; }
  [[nodiscard]] const std::string& meeting() const { return meeting_; }

 private:
  void dial();
  void hang_up(std::string reason, bool was_refused);
  void claim(Packet& challenge);
  std::optional<std::string> read_welcome();

  const Rendezvous* job_;
  SocketAddress address_;
  std::optional<Connection> connection_;
  std::string transcript_;
  std::string meeting_;
  Clock::time_point next_dial_;
  Clock::duration pause_ = std::chrono::milliseconds{2};
  /// A port that stays silent this long is dialed afresh, since a full queue loses calls without a word.
  Clock::duration answer_time_ = std::chrono::seconds{3};
  std::string outcome_ = "no answer";
  bool was_refused_ = false;
};

}  // namespace tutti::runtime
