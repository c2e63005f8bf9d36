// A process's listeners and control connections, and the thread that serves them.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "runtime/control/connection.hpp"
#include "runtime/control/dial.hpp"
#include "runtime/control/session.hpp"

namespace tutti::runtime {

/// Every member but the constructor, `stop` and `wake` needs the mutex held, and the handler is called with
/// it held. A connection that breaks is dialed again by each end that has the other's contact, and no packet
/// is lost with it. Two processes that dial each other at once keep both connections.
class Switchboard {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    /// Throwing drops the connection.
    virtual void on_packet(std::uint64_t peer, Packet packet) = 0;
    virtual void on_link_socket(std::uint64_t peer, std::uint64_t group, Descriptor socket) = 0;
    /// The peer has missed all that was sent to everybody so far. What is sent to it now comes first.
    virtual void on_new_peer(std::uint64_t peer) = 0;
    /// A peer that has answered before listens no more.
    virtual void on_death(std::uint64_t peer) = 0;
    virtual void on_shortage(const Error& error) = 0;
    /// The thread has served all that was ready.
    virtual void after_round() = 0;
  };

  Switchboard(const Contact& self, std::mutex& mutex, Handler& handler);
  ~Switchboard() { stop(); }

  void stop();
  /// Makes the thread go round once more.
  void wake();
  /// In a forked child: closes every socket, so that the child does not hide its parent's death.
  void abandon();

  /// Returns the port.
  std::uint16_t listen(const IpAddress& address);

  /// Makes sure that there is a connection, or an attempt at one.
  void connect(const Contact& peer);
  /// The peer has ended or died, so it is not dialed any more.
  void let_go(std::uint64_t peer);
  /// Does nothing unless `connect` was called, or the peer has dialed.
  void send(std::uint64_t peer, Packet packet);
  void send_to_all(const Packet& packet);
  /// Sends this to every peer, also to those that call later.
  void send_last_words(const Packet& packet);
  /// Whether a peer that may still get them has not had the last words.
  [[nodiscard]] bool awaits_receipts() const;

  /// Opens a TCP socket that both ends get through `on_link_socket`. Within a machine it goes to
  /// `loopback_port`.
  void dial_link(const Contact& peer, std::uint16_t loopback_port, std::uint64_t group);
  void cancel_links(std::uint64_t group);

  /// Why there is no connection to a peer.
  struct Trouble {
    std::string reason;  ///< Empty if nothing has failed.
    bool has_given_up = false;
  };

  /// Of the group's TCP link or, for group 0, of the control connection, which the next `connect` tries anew.
  [[nodiscard]] Trouble trouble_with(std::uint64_t peer, std::uint64_t group) const;
  [[nodiscard]] Credentials credentials_of(std::uint64_t peer) const;

 private:
  using Token = std::uint64_t;
  using Time = WaitingClock::Time;
  /// A peer, and the group whose link this is or else 0.
  using Purpose = std::pair<std::uint64_t, std::uint64_t>;

  struct Line {
    std::optional<Connection> connection;  ///< None in the pause between two attempts.
    std::uint64_t peer = 0;                ///< 0 while a caller has not greeted.
    Greeting greeting;                     ///< The dialer's.
    std::optional<Dial> dial;              ///< At the dialing end, until the answer has come.
    Time deadline = WaitingClock::never;   ///< Of the pause, of the attempt, or of a caller's greeting.
    bool wants_to_write = false;
  };

  struct Peer {
    Session session;
    std::optional<Contact> contact;
    std::vector<Token> lines;             ///< Those that are open; it sends on the last.
    std::optional<IpAddress> address;     ///< Of the latest.
    std::optional<IpAddress> reached_at;  ///< By the latest dial that got through.
    std::optional<Time> answered_at;
    bool is_let_go = false;
  };

  // In switchboard.cpp: the thread, and lines that are open.
  void serve();
  void serve_event(Token token);
  void watch(int descriptor, Token token, int operation, bool writing);
  void accept_from(const Descriptor& listener);
  void serve_line(Token token);
  void finish_greeting(Token token, Line& line);
  void open(Token token, Line& line);
  void hand_over(Token token, Line& line);
  void take_frame(Line& line, Packet frame);
  void send_frame(const Peer& peer, Packet frame);
  void send_kept_frames(const Peer& peer);
  void flush(Token token, Line& line);
  void close_socket(Line& line);
  void erase(Token token);
  void drop(Token token, int error, const std::string& reason);

  // In dialing.cpp: lines that are being dialed.
  Token add_dial(const Contact& peer, const std::vector<SocketAddress>& addresses, std::uint64_t group);
  void dial_peer(const Peer& peer, bool after_hang_up);
  void attempt(Token token, Line& line);
  void note_failed_attempt(Token token, int error, const std::string& reason);
  void give_up(Token token);
  /// Returns when to come again.
  Time serve_deadlines();
  void serve_deadline(Token token, Time now);

  const Contact& self_;
  std::mutex& mutex_;
  Handler& handler_;
  Descriptor poller_;
  Descriptor waker_;
  WaitingClock clock_;
  std::map<Token, Descriptor> listeners_;
  std::map<Token, Line> lines_;
  std::map<std::uint64_t, Peer> peers_;
  std::map<Purpose, Token> dials_;
  std::map<Purpose, std::string> given_up_;
  std::set<Token> callers_;  ///< Those that have yet to greet; the oldest first.
  Token last_token_ = 0;
  bool must_pause_ = false;  ///< Something is ready that can't be served now, and would have the thread spin.
  std::string last_words_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti::runtime
