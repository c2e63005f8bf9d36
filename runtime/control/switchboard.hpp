// A process's listeners and control connections, and the thread that serves them.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "runtime/control/connection.hpp"

namespace tutti::runtime {

/// Every member but the constructor and `stop` needs the mutex held, and the handler is called with it held.
/// Two processes that dial each other at once keep both connections, and each sends on one only.
class Switchboard {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    /// Throwing drops the connection.
    virtual void on_packet(std::uint64_t peer, Packet packet) = 0;
    virtual void on_link_socket(std::uint64_t peer, std::uint64_t group, Descriptor socket) = 0;
    /// The last connection to a peer has closed.
    virtual void on_hang_up(std::uint64_t peer) = 0;
    virtual void on_unreachable(std::uint64_t peer, const std::string& reason) = 0;
    virtual void on_exhausted(const Error& error) = 0;
  };

  Switchboard(const Contact& self, std::mutex& mutex, Handler& handler);
  ~Switchboard() { stop(); }

  void stop();
  /// In a forked child: closes every socket, so that the child does not hide its parent's death.
  void abandon();

  /// Returns the port.
  std::uint16_t listen(const IpAddress& address);

  /// Makes sure that there is a connection, or an attempt at one.
  void connect(const Contact& peer);
  /// Does nothing unless `connect` was called, or the peer has dialed.
  void send(std::uint64_t peer, Packet packet);
  void send_to_all(const Packet& packet);
  /// Sends this on every connection, also on those that are made later.
  void send_last_words(const Packet& packet);
  [[nodiscard]] bool has_unsent() const;
  /// Opens a TCP socket that both ends get through `on_link_socket`. Within a machine it goes to
  /// `loopback_port`.
  void dial_link(const Contact& peer, std::uint16_t loopback_port, std::uint64_t group);

  [[nodiscard]] Credentials credentials_of(std::uint64_t peer) const;

 private:
  /// A connection that is still being dialed.
  struct Dial {
    Greeting greeting;
    std::deque<SocketAddress> addresses;  ///< Yet to try; the first is being tried.
    int retries = 3;
    std::string failures;
    std::vector<Packet> held;
  };

  struct Line {
    std::optional<Connection> connection;
    std::uint64_t peer = 0;  ///< 0 while a caller has not greeted.
    std::optional<Dial> dial;
    Clock::time_point deadline = Clock::time_point::max();
    bool wants_to_write = false;
    [[nodiscard]] bool open() const { return peer != 0 && !dial; }
  };

  using Token = std::uint64_t;

  void serve();
  void watch(int descriptor, Token token, int operation, bool writing);
  void accept_from(const Descriptor& listener);
  void serve_line(Token token);
  bool finish_greeting(Token token, Line& line);
  void start_dial(const Contact& peer, std::deque<SocketAddress> addresses, std::uint64_t group);
  void dial_next(Token token, Line& line);
  void drop(Token token, const std::string& reason);
  void close_socket(Line& line);
  void flush(Token token, Line& line);
  void queue(Token token, Packet packet);
  Clock::time_point drop_overdue();
  void wake();

  const Contact& self_;
  std::mutex& mutex_;
  Handler& handler_;
  Descriptor poller_;
  Descriptor waker_;
  std::map<Token, Descriptor> listeners_;
  std::map<Token, Line> lines_;
  std::multimap<std::uint64_t, Token> lines_by_peer_;  ///< The first of a peer's is the one to send on.
  std::deque<Token> callers_;                          ///< Oldest first; some may have greeted since.
  Token last_token_ = 0;
  bool exhausted_ = false;
  std::string last_words_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti::runtime
