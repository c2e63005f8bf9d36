// What processes tell each other beside their data: notes that set links up, logs of their calls, and
// news of failures and deaths, which every process passes on once.
#pragma once

#include <set>

#include "runtime/base/doorbell.hpp"
#include "runtime/control/history.hpp"
#include "runtime/control/lingering.hpp"
#include "runtime/control/recent.hpp"
#include "runtime/control/serial_set.hpp"
#include "runtime/control/switchboard.hpp"

namespace tutti::runtime {

/// Thread-safe. Peers are named by their contact's id, and groups by theirs.
class Control final : private Switchboard::Handler {
 public:
  /// The part of a group that the control thread sees.
  struct Record {
    History history;
    std::atomic<bool> alarm{false};  ///< Another rank has failed the group.
  };

  /// What is known of a peer's process.
  struct Fate {
    /// Only the middle two are final: a peer that is `unreachable` is dialed again when it is next needed.
    enum class State : std::uint8_t { alive, ended, dead, unreachable };
    State state = State::alive;
    std::string reason;  ///< Why there is no connection to it, if an attempt has failed.
  };

  Control(const Contact& self, const Doorbell& doorbell, Introductions& introductions);
  ~Control() override;

  /// Opens listeners for other machines, once.
  Listeners listen_outside(const std::vector<IpAddress>& addresses);
  /// Gets ready for `peer` to dial a TCP link, and returns the port for `dial_link`.
  std::uint16_t listen_for(const Contact& peer);
  void dial_link(const Contact& peer, std::uint16_t port, std::uint64_t group);
  Descriptor take_link_socket(std::uint64_t group, std::uint64_t peer);
  Switchboard::Trouble trouble_with_link(std::uint64_t group, std::uint64_t peer);

  /// The record lasts until `leave`. The serial is that of `Lineage`.
  Record& join(std::uint64_t group, std::uint64_t serial, int size);
  /// Tells the linked peers, and keeps each given link until its peer has left too.
  void leave(std::uint64_t group,
             std::vector<std::pair<std::uint64_t, std::unique_ptr<Lingering>>> lingering);

  /// Connects, so that the peer's death will be noticed.
  void watch(const Contact& peer);
  void send_note(const Contact& peer, std::uint64_t group, Packet note);
  std::optional<Packet> take_note(std::uint64_t group, std::uint64_t peer);
  /// Sends this process's introduction, which the peer answers with its own.
  void introduce(const Contact& peer);
  /// For a link that was set up with no note. Its peer is told that the group was left only if it asks, or
  /// when this process ends, so that freeing the group takes no system call.
  void note_silent_link(std::uint64_t group, std::uint64_t peer);
  [[nodiscard]] bool is_in_forked_child() const { return in_forked_child_; }

  /// Takes a peer's message about a group, which this process may not have joined yet, and may answer it. The
  /// control thread calls it with its mutex held.
  using Responder = std::function<std::optional<Packet>(std::uint64_t peer, std::uint64_t group, Packet)>;
  void set_responder(Responder responder);
  void send_to_responder(const Contact& peer, std::uint64_t group, Packet message);

  void ask_for_log(const Contact& peer, std::uint64_t group, int own_rank);
  std::optional<CallLog> log_of(std::uint64_t group, std::uint64_t peer);

  void announce_failure(std::uint64_t group, const Error& error);
  std::optional<Error> failure_of(std::uint64_t group);
  /// Of any group, if it was in the last minute.
  std::optional<Error> latest_failure();
  Fate fate_of(std::uint64_t peer);
  std::set<std::uint64_t> dead_peers();

  /// Something that a link or a connection needed was lacking, and will be tried again.
  void note_shortage(const Error& error);
  /// The latest, if that was in the last second.
  std::optional<Error> recent_shortage();

  /// At the process's exit: false if the thread that exits may have been interrupted in here.
  bool is_usable_at_exit();

 private:
  struct Mailbox {
    std::deque<Packet> notes;
    Descriptor link_socket;
    int socket_in_use = -1;  ///< That one, once the link has taken it.
    std::optional<CallLog> log;
    bool linked = false;
  };

  /// Made when this process joins the group or first hears of it, whichever comes first.
  struct GroupState {
    Record record;
    bool joined = false;
    std::uint64_t serial = 0;
    std::size_t size = 0;
    std::optional<Error> failure;
    std::map<std::uint64_t, Mailbox> peers;
    std::vector<std::uint64_t> silent_peers;
  };

  struct FormerGroup {
    History::Snapshot history;
    std::optional<Error> failure;
    std::vector<std::uint64_t> silent_peers;
  };

  struct Failure {
    Error error;
    Clock::time_point time;
  };

  void on_packet(std::uint64_t peer, Packet packet) override;
  void on_link_socket(std::uint64_t peer, std::uint64_t group, Descriptor socket) override;
  void on_new_peer(std::uint64_t peer) override;
  void on_death(std::uint64_t peer) override { spread_death(peer); }
  void on_shortage(const Error& error) override;
  void after_round() override;

  Mailbox& mailbox(std::uint64_t group, std::uint64_t peer) { return groups_.at(group).peers[peer]; }
  void connect(const Contact& peer);
  [[nodiscard]] bool has_left(std::uint64_t group, std::uint64_t serial) const;
  void keep_note(std::uint64_t peer, std::uint64_t group, Packet note);
  [[nodiscard]] const Error* known_failure(std::uint64_t group) const;
  [[nodiscard]] const Error* current_shortage() const;
  void send_log(std::uint64_t peer, std::uint64_t group, const CallLog& log);
  void respond(std::uint64_t peer, std::uint64_t group, Packet message);
  void send_introduction(std::uint64_t peer, bool wants_answer);
  void answer_query(std::uint64_t peer, std::uint64_t group, Packet query);
  void take_log(std::uint64_t peer, std::uint64_t group, CallLog log);
  void spread_failure(std::uint64_t group, const Error& error);
  void spread_death(std::uint64_t peer);
  void set_fate(std::uint64_t peer, Fate::State fate);
  FormerGroup bid_farewell(std::uint64_t group, GroupState& state);
  void tell_silent_peers(std::uint64_t group, const FormerGroup& former);
  void say_goodbye();
  /// These two take no lock and allocate nothing as long as all goes well: the control thread does the work.
  void begin_to_end();
  void finish_ending(Clock::time_point begun);

  friend class ProcessHooks;

  const Contact& self_;
  const Doorbell& doorbell_;
  Introductions& introductions_;
  Responder responder_;
  bool in_forked_child_ = false;
  std::mutex mutex_;
  std::map<std::uint64_t, GroupState> groups_;
  std::size_t joined_groups_ = 0;
  /// A process that has left all its groups says so, since it may then end by `_exit` and has not died.
  bool is_idle_ = false;
  std::set<std::uint64_t> idle_peers_;
  Recent<FormerGroup> left_groups_;
  SerialSet left_serials_;    ///< Of all the groups that were left, unless `leave` finds it needless.
  Recent<Failure> failures_;  ///< Also of groups that this process has yet to join.
  SerialSet failed_groups_;   ///< All whose failure has been passed on.
  std::map<std::uint64_t, Fate::State> fates_;  ///< Of those that have ended or died.
  /// By peer and group.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::unique_ptr<Lingering>> lingering_;
  std::optional<std::pair<Error, Clock::time_point>> shortage_;
  std::atomic<bool> is_ending_{false};
  bool has_said_goodbye_ = false;
  std::atomic<bool> may_end_{false};
  Listeners outside_;
  bool listens_outside_ = false;
  std::uint16_t loopback_port_ = 0;
  Switchboard switchboard_;
};

}  // namespace tutti::runtime
