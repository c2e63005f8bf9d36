#include "runtime/group/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/base/start_deadline.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;
using State = Control::Fate::State;

constexpr std::size_t most_queries = 16;
constexpr std::size_t most_reported = 4;
constexpr Clock::duration longest_query_gap = 4s;
/// A rank may end without a word once its own part is done, so a death that the call is not waiting on counts
/// only after this long.
constexpr Clock::duration bystander_time = 1s;
/// What a peer sent before it ended may still be on its way for this long.
constexpr Clock::duration in_flight_time = 3s;
/// Longer than a network that has lost packets for a while takes to send them again.
constexpr Clock::duration retransmission_time = 60s;
/// Longer than it takes to find that a peer on another host has died.
constexpr Clock::duration explanation_time = 2s;

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

std::string Watchdog::during(const Signature& call) const {
  return fmt::format("call {} ({})", call_number(), call.text());
}

std::optional<Error> Watchdog::find_disagreement(int peer, const std::optional<CallLog>& theirs) {
  if (!theirs) return std::nullopt;
  const CallLog ours = record_.history.snapshot().log();
  const std::optional<std::uint64_t> call = first_disagreement(ours, *theirs);
  if (!call) return std::nullopt;
  return Error(Cause::mismatch,
               fmt::format("ranks disagree on call {}:\n  rank {}: {}\n  rank {}: {}", *call, members_.rank,
                           ours.text_of_call(*call), peer, theirs->text_of_call(*call)));
}

std::optional<Error> Watchdog::find_death(int peer, const Signature& call) {
  if (endpoint_.control().fate_of(members_.contact(peer).id).state != State::dead) return std::nullopt;
  return Error(Cause::peer, fmt::format("{} died, so {} can't finish", members_.name_of(peer), during(call)));
}

std::optional<Error> Watchdog::find_departure(int peer, const std::optional<CallLog>& theirs,
                                              const Signature& call) const {
  if (!theirs || !theirs->left || theirs->is_forgotten || theirs->calls_started() > call_number())
    return std::nullopt;
  return absence_of(peer, fmt::format("left the group after {} calls", theirs->calls_started()), call);
}

/// A peer that goes early often does so because of an error on another communicator.
Error Watchdog::absence_of(int peer, std::string_view what, const Signature& call) const {
  const std::optional<Error> earlier = endpoint_.control().latest_failure();
  return {Cause::peer, fmt::format("{} {}, so {} can't finish{}{}", members_.name_of(peer), what,
                                   during(call), earlier ? "\n  before that, another group failed: " : "",
                                   earlier ? earlier->what() : "")};
}

std::optional<Error> Watchdog::find_skip(int peer, const std::optional<CallLog>& theirs,
                                         const Stall& stall) const {
  if (!stall.skips_idle_peers || !theirs || !theirs->skips_asker_from) return std::nullopt;
  if (theirs->calls_started() <= call_number() || *theirs->skips_asker_from > call_number())
    return std::nullopt;
  return Error(Cause::mismatch,
               fmt::format("ranks disagree on {}:\n  rank {} has data for rank {} or expects some from it\n"
                           "  rank {} has empty rows for rank {}",
                           during(stall.call), members_.rank, peer, peer, members_.rank));
}

void Watchdog::check_bystanders(const Stall& stall) {
  const std::set<std::uint64_t> dead = endpoint_.control().dead_peers();
  for (int rank = 0; !dead.empty() && rank < members_.size(); ++rank) {
    if (!dead.contains(members_.contact(rank).id)) continue;
    if (const std::optional<Error> death = find_death(rank, stall.call)) throw Error(*death);
  }
}

/// A peer may be so far ahead that its log no longer has this call. It has then done all that it ever will
/// for the call, so only what is on its way can still come.
void Watchdog::check_if_outrun(const Stall::Wait& wait, const CallLog& theirs, Clock::duration idle,
                               const Stall& stall) {
  if (!theirs.is_forgotten && theirs.first_call <= call_number()) return;
  Clock::duration patience = retransmission_time;
  if (!wait.transport && theirs.left) patience = in_flight_time;
  if (wait.transport == Transport::shm || theirs.has_delivered) patience = bystander_time;
  Clock::duration& until = outrun_until_.try_emplace(wait.peer, Clock::duration::max()).first->second;
  until = std::min(until, idle + patience);
  if (idle < until) return;
  if (theirs.is_forgotten) throw absence_of(wait.peer, "left the group long ago", stall.call);
  throw Error(
      Cause::mismatch,
      fmt::format("ranks disagree on {} or an earlier one:\n  rank {} waits {}\n  {} has gone on to call {}",
                  during(stall.call), members_.rank, wait.what, members_.name_of(wait.peer),
                  theirs.calls_started() - 1));
}

/// Only a call that is waiting for a link to a peer which may be there needs what is lacking.
void Watchdog::check_shortage(Clock::duration idle, const Stall& stall) {
  Control& control = endpoint_.control();
  const auto may_need_it = [&](const Stall::Wait& wait) {
    if (wait.transport) return false;
    const std::optional<CallLog> log = control.log_of(members_.group, members_.contact(wait.peer).id);
    return !log || log->calls_started() > call_number() ||
           members_.contact(wait.peer).host == endpoint_.contact().host;
  };
  const std::optional<Error> shortage = control.recent_shortage();
  if (!shortage || std::ranges::none_of(stall.waits, may_need_it)) return;
  if (idle >= time_for_shortage(endpoint_.settings())) throw Error(*shortage);
  if (idle >= quiet_shortage)
    endpoint_.warn_once("shortage", fmt::format("{}; trying again", shortage->what()));
}

void Watchdog::check_peer(const Stall::Wait& wait, Clock::duration idle, const Stall& stall) {
  const int peer = wait.peer;
  Control& control = endpoint_.control();
  const std::uint64_t id = members_.contact(peer).id;
  const Control::Fate fate = control.fate_of(id);
  const std::optional<CallLog> log = control.log_of(members_.group, id);
  if (const std::optional<Error> disagreement = find_disagreement(peer, log)) throw Error(*disagreement);
  if (const std::optional<Error> skip = find_skip(peer, log, stall)) throw Error(*skip);
  if (const std::optional<Error> departure = find_departure(peer, log, stall.call)) {
    check_bystanders(stall);
    throw Error(*departure);
  }
  if (log) check_if_outrun(wait, *log, idle, stall);
  if (fate.state == State::alive) return;

  // The peer is gone. Its last messages, or news of the failure that it ended on, may yet arrive.
  if (!doubt_since_) doubt_since_ = idle;
  if (idle - *doubt_since_ < (log && log->left ? in_flight_time : Clock::duration{first_query})) return;
  if (const std::optional<Error> death = find_death(peer, stall.call)) throw Error(*death);
  check_bystanders(stall);
  const std::string what =
      fate.state == State::ended ? "has ended" : fmt::format("can't be reached ({})", fate.reason);
  throw absence_of(peer, what, stall.call);
}

std::string Watchdog::state_of(int peer) {
  Control& control = endpoint_.control();
  const std::uint64_t id = members_.contact(peer).id;
  const std::optional<CallLog> log = control.log_of(members_.group, id);
  std::string state = "has not answered";
  if (log)
    state = log->calls_started() > call_number() ? "has started this call" : "has not started this call";
  if (log && !log->shortage.empty()) state += fmt::format(" (there: {})", log->shortage);
  for (const std::string& reason :
       {control.fate_of(id).reason, control.trouble_with_link(members_.group, id).reason}) {
    if (!reason.empty()) return fmt::format("{} (it can't be reached so far: {})", state, reason);
  }
  return state;
}

std::string Watchdog::report(Clock::duration idle, const Stall& stall) {
  std::string text = fmt::format("rank {} has made no progress for {:.1f} s in {}", members_.rank,
                                 seconds(idle), during(stall.call));
  for (const Stall::Wait& wait : std::span{stall.waits}.first(std::min(stall.waits.size(), most_reported))) {
    text +=
        fmt::format("\n  it waits {}; {} {}", wait.what, members_.name_of(wait.peer), state_of(wait.peer));
  }
  if (stall.waits.size() > most_reported)
    text += fmt::format("\n  and for {} more", stall.waits.size() - most_reported);
  if (const std::optional<Error> shortage = endpoint_.control().recent_shortage())
    text += fmt::format("\n  meanwhile, {}", shortage->what());
  return text;
}

void Watchdog::check(Clock::duration idle, const Stall& stall) {
  Control& control = endpoint_.control();
  next_check_ = idle + first_check;
  if (const std::optional<Error> failure = control.failure_of(members_.group)) throw Error(*failure);
  if (control.is_in_forked_child())
    throw Error(Cause::argument, "a forked child can't use a communicator of its parent's");

  for (const Stall::Wait& wait : stall.waits) check_peer(wait, idle, stall);
  check_shortage(idle, stall);
  if (idle >= bystander_time) check_bystanders(stall);
  if (idle >= next_query_) {
    next_query_ = idle + std::min(idle, longest_query_gap);
    // Each query starts where the last one ended, so that every peer gets its turn.
    for (std::size_t left = std::min(stall.waits.size(), most_queries); left != 0; --left) {
      const int peer = stall.waits[queries_++ % stall.waits.size()].peer;
      control.ask_for_log(members_.contact(peer), members_.group, members_.rank);
    }
  }

  const Settings& settings = endpoint_.settings();
  if (settings.timeout.count() > 0 && waited_ >= settings.timeout) {
    throw Error(Cause::timeout, fmt::format("timed out (TUTTI_TIMEOUT={}): {}",
                                            settings.text_of("TUTTI_TIMEOUT"), report(idle, stall)));
  }
  if (settings.stall_warning.count() > 0 && waited_ >= settings.stall_warning &&
      !std::exchange(warned_, true)) {
    settings.log(LogLevel::warn, report(idle, stall));
  }
}

void Watchdog::inquire(const LinkFault& fault) {
  endpoint_.control().ask_for_log(members_.contact(fault.peer()), members_.group, members_.rank);
}

std::optional<Error> Watchdog::explain(const LinkFault& fault, const Program& program,
                                       Clock::duration waited) {
  const Signature& call = program.signature();
  Control& control = endpoint_.control();
  const std::optional<CallLog> log = control.log_of(members_.group, members_.contact(fault.peer()).id);
  if (std::optional<Error> cause = control.failure_of(members_.group)) return cause;
  if (std::optional<Error> cause = find_disagreement(fault.peer(), log)) return cause;
  if (std::optional<Error> cause = find_skip(fault.peer(), log, {call, {}, program.skips_idle_peers()}))
    return cause;
  if (std::optional<Error> cause = find_death(fault.peer(), call)) return cause;
  if (std::optional<Error> cause = find_departure(fault.peer(), log, call)) return cause;
  if (fault.cause() == Cause::mismatch && log && log->calls_started() > call_number()) {
    const bool same_call = fault.sent_bytes() && log->first_call <= call_number();
    const std::string sent = same_call ? fmt::format("; it has {} bytes", *fault.sent_bytes()) : "";
    return Error(Cause::mismatch,
                 fmt::format("in call {}, {}{}:\n  rank {}: {}\n  rank {}: {}", call_number(), fault.what(),
                             sent, members_.rank, call.text(), fault.peer(),
                             log->text_of_call(std::max(call_number(), log->first_call))));
  }
  if (log && log->is_forgotten && fault.cause() != Cause::mismatch)
    return absence_of(fault.peer(), "left the group long ago", call);
  if (waited < explanation_time) return std::nullopt;
  return Error(fault.cause(), fmt::format("in {}, {}", during(call), fault.what()));
}

}  // namespace tutti::runtime
