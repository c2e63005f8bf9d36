#include "runtime/group/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>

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
  if (!theirs || !theirs->left || theirs->calls_started() > call_number()) return std::nullopt;
  return Error(Cause::peer, fmt::format("{} left the group after {} calls, so {} can't finish",
                                        members_.name_of(peer), theirs->calls_started(), during(call)));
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

void Watchdog::check_peer(int peer, Clock::duration idle, const Stall& stall) {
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
  if (fate.state == State::alive) return;

  // The peer is gone. Its last messages, or news of the failure that it ended on, may yet arrive.
  if (!doubt_since_) doubt_since_ = idle;
  if (idle - *doubt_since_ < (log && log->left ? in_flight_time : Clock::duration{first_query})) return;
  if (const std::optional<Error> death = find_death(peer, stall.call)) throw Error(*death);
  check_bystanders(stall);
  const std::string what =
      fate.state == State::ended ? "has ended" : fmt::format("can't be reached ({})", fate.reason);
  throw Error(Cause::peer,
              fmt::format("{} {}, so {} can't finish", members_.name_of(peer), what, during(stall.call)));
}

std::string Watchdog::report(Clock::duration idle, const Stall& stall) {
  std::string text = fmt::format("rank {} has made no progress for {:.1f} s in {}", members_.rank,
                                 seconds(idle), during(stall.call));
  for (const Stall::Wait& wait : std::span{stall.waits}.first(std::min(stall.waits.size(), most_reported))) {
    const std::optional<CallLog> log =
        endpoint_.control().log_of(members_.group, members_.contact(wait.peer).id);
    const char* state = "has not answered";
    if (log)
      state = log->calls_started() > call_number() ? "has started this call" : "has not started this call";
    text += fmt::format("\n  it waits {}; {} {}", wait.what, members_.name_of(wait.peer), state);
  }
  if (stall.waits.size() > most_reported)
    text += fmt::format("\n  and for {} more", stall.waits.size() - most_reported);
  return text;
}

void Watchdog::check(Clock::duration idle, const Stall& stall) {
  Control& control = endpoint_.control();
  next_check_ = idle + first_check;
  if (const std::optional<Error> failure = control.failure_of(members_.group)) throw Error(*failure);
  if (const std::optional<Error> exhaustion = control.recent_exhaustion()) throw Error(*exhaustion);

  const std::span asked = std::span{stall.waits}.first(std::min(stall.waits.size(), most_queries));
  for (const Stall::Wait& wait : stall.waits) check_peer(wait.peer, idle, stall);
  if (idle >= bystander_time) check_bystanders(stall);
  if (idle >= next_query_) {
    next_query_ = idle + std::min(idle, longest_query_gap);
    for (const Stall::Wait& wait : asked)
      control.ask_for_log(members_.contact(wait.peer), members_.group, members_.rank);
  }

  const Settings& settings = endpoint_.settings();
  if (settings.timeout.count() > 0 && idle >= settings.timeout) {
    throw Error(Cause::timeout, fmt::format("timed out (TUTTI_TIMEOUT={}): {}",
                                            settings.text_of("TUTTI_TIMEOUT"), report(idle, stall)));
  }
  if (settings.stall_warning.count() > 0 && idle >= settings.stall_warning && !std::exchange(warned_, true)) {
    settings.log(LogLevel::warn, report(idle, stall));
  }
}

Error Watchdog::explain(const LinkFault& fault, const Program& program) {
  const Signature& call = program.signature();
  Control& control = endpoint_.control();
  const Contact& peer = members_.contact(fault.peer());
  control.ask_for_log(peer, members_.group, members_.rank);
  for (const auto deadline = Clock::now() + explanation_time; Clock::now() < deadline;
       std::this_thread::sleep_for(1ms)) {
    const std::optional<CallLog> log = control.log_of(members_.group, peer.id);
    if (std::optional<Error> cause = control.failure_of(members_.group)) return *cause;
    if (std::optional<Error> cause = find_disagreement(fault.peer(), log)) return *cause;
    if (std::optional<Error> cause = find_skip(fault.peer(), log, {call, {}, program.skips_idle_peers()}))
      return *cause;
    if (std::optional<Error> cause = find_death(fault.peer(), call)) return *cause;
    if (std::optional<Error> cause = find_departure(fault.peer(), log, call)) return *cause;
    if (fault.cause() == Cause::mismatch && log && log->calls_started() > call_number()) {
      const bool same_call = fault.sent_bytes() && log->first_call <= call_number();
      const std::string sent = same_call ? fmt::format("; it has {} bytes", *fault.sent_bytes()) : "";
      return {Cause::mismatch, fmt::format("in call {}, {}{}:\n  rank {}: {}\n  rank {}: {}", call_number(),
                                           fault.what(), sent, members_.rank, call.text(), fault.peer(),
                                           log->text_of_call(std::max(call_number(), log->first_call)))};
    }
  }
  return {fault.cause(), fmt::format("in {}, {}", during(call), fault.what())};
}

}  // namespace tutti::runtime
