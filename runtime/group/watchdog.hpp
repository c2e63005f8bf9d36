// Finds out why a call has stalled, and turns every reason that won't pass into an error.
#pragma once

#include "runtime/group/endpoint.hpp"
#include "runtime/group/idle_timer.hpp"
#include "runtime/group/members.hpp"
#include "runtime/transport/link.hpp"

namespace tutti::runtime {

/// What a call is waiting for.
struct Stall {
  struct Wait {
    int peer = 0;
    std::string what;                    ///< Such as "to receive from rank 3 at ring.tutti:7".
    std::optional<Transport> transport;  ///< Empty while the link is being set up.
  };

  const Signature& call;
  std::vector<Wait> waits;
  bool skips_idle_peers = false;
};

class Watchdog {
 public:
  Watchdog(Endpoint& endpoint, const Members& members, const Control::Record& record)
      : endpoint_(endpoint), members_(members), record_(record) {}

  /// The call has just made progress.
  void reset() {
    next_check_ = first_check;
    next_query_ = first_query;
    queries_ = 0;
    warned_ = false;
    doubt_since_.reset();
    outrun_until_.clear();
    waiting_timer_.reset();
    waited_ = {};
  }

  /// The application is waiting for the call, or testing it. Only such time counts towards the time-out,
  /// however often the progress thread or other calls look at it.
  void note_waiting() { waited_ = waiting_timer_.look(0); }

  [[nodiscard]] bool is_due(Clock::duration idle) const {
    return idle >= next_check_ || record_.alarm.load();
  }

  /// Throws if the call can never finish, or has run out of time.
  void check(Clock::duration idle, const Stall& stall);

  /// Asks the peer for the story behind a link's fault.
  void inquire(const LinkFault& fault);
  /// That story, if the peer or the group has told it; the fault itself, once they have had time to; and
  /// until then nothing.
  std::optional<Error> explain(const LinkFault& fault, const Program& program, Clock::duration waited);

 private:
  static constexpr std::chrono::milliseconds first_check{100};
  static constexpr std::chrono::milliseconds first_query{200};

  std::optional<Error> find_disagreement(int peer, const std::optional<CallLog>& theirs);
  std::optional<Error> find_death(int peer, const Signature& call);
  [[nodiscard]] std::optional<Error> find_departure(int peer, const std::optional<CallLog>& theirs,
                                                    const Signature& call) const;
  [[nodiscard]] Error absence_of(int peer, std::string_view what, const Signature& call) const;
  [[nodiscard]] std::optional<Error> find_skip(int peer, const std::optional<CallLog>& theirs,
                                               const Stall& stall) const;
  void check_peer(const Stall::Wait& wait, Clock::duration idle, const Stall& stall);
  void check_if_outrun(const Stall::Wait& wait, const CallLog& theirs, Clock::duration idle,
                       const Stall& stall);
  void check_shortage(Clock::duration idle, const Stall& stall);
  std::string state_of(int peer);
  void check_bystanders(const Stall& stall);
  std::string report(Clock::duration idle, const Stall& stall);
  [[nodiscard]] std::uint64_t call_number() const { return record_.history.calls_started() - 1; }
  [[nodiscard]] std::string during(const Signature& call) const;

  Endpoint& endpoint_;
  const Members& members_;
  const Control::Record& record_;
  Clock::duration next_check_ = first_check;
  Clock::duration next_query_ = first_query;
  std::size_t queries_ = 0;
  std::optional<Clock::duration> doubt_since_;
  std::map<int, Clock::duration> outrun_until_;  ///< For each peer that is far ahead, how long to wait.
  IdleTimer waiting_timer_;
  Clock::duration waited_{};
  bool warned_ = false;
};

}  // namespace tutti::runtime
