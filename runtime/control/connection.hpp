// One control socket: its greeting, and then a stream of packets.
#pragma once

#include <deque>
#include <optional>

#include "runtime/control/contact.hpp"
#include "runtime/control/introductions.hpp"
#include "runtime/control/wire.hpp"

namespace tutti::runtime {

/// Both ends open with one of these, the dialer first. The listener answers only if it sees its own secret.
struct Greeting {
  static constexpr std::size_t bytes = 48;

  std::uint64_t from = 0;
  std::uint64_t to = 0;
  Secret secret{};
  std::uint64_t group = 0;  ///< If not 0, the socket is to become that group's TCP link.

  [[nodiscard]] std::string encode() const;
  /// Throws if it is not of this protocol.
  static Greeting decode(std::string raw);
};

/// What reading a connection throws once it has closed or broken.
class ConnectionLost : public Error {
 public:
  ConnectionLost(int error, const std::string& reason) : Error(Cause::transport, reason), error_(error) {}
  /// An `errno`, or 0 if the other end has hung up.
  [[nodiscard]] int error() const { return error_; }

 private:
  int error_;
};

/// Nothing here blocks. Reading throws once the socket has closed or has carried something malformed.
class Connection {
 public:
  explicit Connection(Descriptor socket);

  [[nodiscard]] int socket() const { return socket_.get(); }
  Descriptor take_socket() { return std::move(socket_); }

  void send(const Greeting& greeting) { outbox_.emplace_back(greeting.encode()); }
  void send(Packet packet);
  /// Writes what the socket takes, and says whether any is left. A broken socket shows when it is read.
  bool flush();
  /// Whether the last `flush` met a shortage, whose end no poll will tell.
  [[nodiscard]] bool is_held_up() const { return is_held_up_; }
  /// Ends it at both ends. Reading gives what has come already, and then this `errno`.
  void break_off(int error);
  void throw_if_broken() const;

  /// These read no byte past the end of what they return.
  std::optional<Greeting> receive_greeting();
  std::optional<Packet> receive();

  [[nodiscard]] Credentials peer_credentials() const;
  /// Empty for a local socket.
  [[nodiscard]] std::optional<IpAddress> peer_address() const;
  [[nodiscard]] bool is_connected() const;

 private:
  bool fill(std::size_t bytes);

  Descriptor socket_;
  bool is_tcp_;
  bool is_held_up_ = false;
  int error_ = 0;
  std::deque<Packet> outbox_;
  std::size_t written_ = 0;
  std::string inbox_;
  std::vector<Descriptor> received_descriptors_;
};

}  // namespace tutti::runtime
