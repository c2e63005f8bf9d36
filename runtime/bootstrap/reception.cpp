#include "runtime/bootstrap/reception.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "runtime/base/limits.hpp"
#include "runtime/bootstrap/sources.hpp"

namespace tutti::runtime {
namespace {

constexpr std::size_t most_callers = 128;
constexpr int most_accepted_at_once = 32;
/// Once the job has failed, rank 0 stays this long to tell latecomers why.
constexpr std::chrono::seconds closing_time{3};
/// A rank whose connection broke, and for whom all others are waiting, has this long to come back.
constexpr std::chrono::seconds return_time{3};
/// Ranks that have not come to a loopback address by then may be on other hosts.
constexpr std::chrono::seconds loopback_time{2};

bool all_ranks_are_here() { return variable("LOCAL_WORLD_SIZE") == variable("WORLD_SIZE"); }

bool are_all_loopback(const std::vector<IpAddress>& addresses) {
  return std::ranges::all_of(addresses, std::mem_fn(&IpAddress::is_loopback));
}

/// Debian maps a host's own name to 127.0.1.1, though other hosts know it by an outside address.
bool is_own_name_on_loopback(const Rendezvous& job) {
  in_addr literal{};
  return !all_ranks_are_here() && !job.host.starts_with("localhost") &&
         job.host.find(':') == std::string::npos && inet_aton(job.host.c_str(), &literal) == 0 &&
         are_all_loopback(job.addresses);
}

}  // namespace

Reception::Reception(const Rendezvous& job, Hub& hub, const Settings& settings)
    : job_(job),
      hub_(hub),
      settings_(settings),
      deadline_(settings),
      guests_(static_cast<std::size_t>(job.size)),
      missing_(job.size - 1) {
  guests_[0].identity = job.identity;
  outlast_shortage(settings, [this] { open(); });
}

void Reception::open() {
  meeting_ = make_nonce();
  listeners_.clear();
  taken_ports_.clear();
  if (!is_own_name_on_loopback(job_) && listen(job_.addresses)) {
    is_on_loopback_ = are_all_loopback(job_.addresses);
    return;
  }
  // An address that is not this host's own, as behind NAT, is still the way here.
  const bool outside = is_own_name_on_loopback(job_) || !job_.addresses.at(0).is_loopback();
  if (outside && !taken_ && listen({IpAddress::any_v4()})) return;
  throw Error(Cause::unavailable,
              fmt::format("rank 0 found no free port at {} ({}); choose one with TUTTI_RENDEZVOUS_PORT",
                          job_.place(), last_refusal_));
}

/// Takes the first port that is free on all of the addresses that this host has.
bool Reception::listen(const std::vector<IpAddress>& addresses) {
  for (int port = job_.first_port; port <= job_.last_port; ++port) {
    port_ = static_cast<std::uint16_t>(port);
    taken_ = false;
    for (const IpAddress& address : addresses) {
      SocketAddress bound = SocketAddress::of(address, port_);
      try {
        listeners_.push_back(listen_on(bound));
      } catch (const Error& error) {
        if (error.cause() == Cause::resource) throw;
        if (dynamic_cast<const AddressInUse*>(&error) != nullptr) {
          taken_ = true;
          taken_ports_.emplace_back(job_, bound);
        }
        last_refusal_ = error.what();
      }
    }
    if (!taken_) return !listeners_.empty();
    listeners_.clear();
  }
  return false;
}

/// Scripts often give MASTER_ADDR=localhost to the first host, and its real address to the others. Those
/// can't tell a port that is closed to them from one that is not open yet.
void Reception::listen_for_other_hosts() {
  for (const Interface& interface : interfaces_that_are_up()) {
    SocketAddress bound = SocketAddress::of(interface.address, port_);
    try {
      if (!interface.address.is_loopback()) listeners_.push_back(listen_on(bound));
    } catch (const Shortage&) {
      throw;
    } catch (const Error&) {
      continue;
    }
  }
}

std::optional<IpAddress> Reception::admit_all() {
  try {
    wait_for_all();
  } catch (const Error& error) {
    hub_.fail({error.cause(), fmt::format("rank 0 failed during set-up: {}", error.what())});
    std::vector<pollfd> ignored;
    hub_.serve(ignored);
    throw;
  }
  taken_ports_.clear();
  return route_;
}

void Reception::wait_for_all() {
  if (most_descriptors() <= static_cast<std::uint64_t>(job_.size))
    hub_.fail(
        system_failure(fmt::format("rank 0 needs a descriptor for each of {} ranks", job_.size), EMFILE));
  bool may_open_up = is_on_loopback_ && !all_ranks_are_here();
  for (bool closing = false;;) {
    if (may_open_up && deadline_.waited() >= loopback_time) {
      outlast_shortage(settings_, [this] { listen_for_other_hosts(); });
      may_open_up = false;
    }
    std::vector<pollfd> awaited;
    const Clock::time_point next_dial = look_for_twin(awaited);
    serve(awaited);
    if (missing_ == 0) break;
    if (shortage_ && deadline_.waited() >= time_for_shortage(settings_))
      hub_.fail({Cause::resource, fmt::format("rank 0 failed during set-up: {}", shortage_->what())});
    if (deadline_.has_run_out()) {
      hub_.fail(deadline_.timed_out(state()));
      break;
    }
    if (hub_.failure() && !std::exchange(closing, true)) deadline_.end_in(closing_time);
    wait_until(awaited, std::min(next_dial, deadline_.next_look([this] { return state(); })));
  }
  if (hub_.failure()) throw Error(*hub_.failure());
}

bool Reception::serve(std::vector<pollfd>& awaited) {
  callers_.remove_if([&](Caller& caller) { return hear(caller); });
  accept_callers(awaited);
  for (Caller& caller : callers_) awaited.push_back(flush_and_watch(caller.connection));
  if (missing_ == 0) dismiss_those_who_stay_away();
  return hub_.serve(awaited);
}

void Reception::dismiss_those_who_stay_away() {
  const Clock::duration now = deadline_.waited();
  for (int rank = 1; rank < job_.size; ++rank) {
    std::optional<Clock::duration>& away_since = guests_[rank].away_since;
    if (hub_.is_connected(rank)) {
      away_since.reset();
    } else if (!away_since) {
      away_since = now;
    } else if (now - *away_since >= return_time) {
      hub_.dismiss(rank);
    }
  }
}

void Reception::see_all_off() noexcept try {
  for (deadline_.end_in(return_time); missing_ == 0 && !deadline_.has_run_out();) {
    std::vector<pollfd> awaited;
    serve(awaited);
    if (hub_.count_hang_ups() >= job_.size - 1) return;
    wait_until(awaited, Clock::now() + WaitingClock::longest_sleep);
  }
} catch (const std::exception&) {
  // A rank that still needed this one says that it was lost.
  return;
}

std::string Reception::state() const {
  std::vector<int> missing;
  for (int rank = 0; rank < job_.size; ++rank) {
    if (guests_[rank].identity.empty()) missing.push_back(rank);
  }
  return fmt::format("{} did not come to {}{}{}", name_ranks(missing), job_.place(),
                     refused_ ? "; a caller with another TUTTI_SECRET was turned away" : "",
                     shortage_ ? fmt::format("; {}", shortage_->what()) : "");
}

/// A port that is taken may belong to another process that takes itself for rank 0.
Clock::time_point Reception::look_for_twin(std::vector<pollfd>& awaited) {
  Clock::time_point next_dial = Clock::time_point::max();
  for (Knock& knock : taken_ports_) {
    if (knock.advance(awaited)) throw Error(Cause::mismatch, "two processes have RANK=0");
    next_dial = std::min(next_dial, knock.next_dial());
  }
  return next_dial;
}

/// In a shortage no listener is awaited, since one that can't be served stays ready.
void Reception::accept_callers(std::vector<pollfd>& awaited) try {
  shortage_.reset();
  for (const Descriptor& listener : listeners_) {
    for (int accepted = 0; accepted < most_accepted_at_once; ++accepted) {
      Descriptor socket = accept_on(listener);
      if (!socket) break;
      Caller& caller = callers_.emplace_back(Caller{Connection{std::move(socket)}, make_nonce()});
      caller.connection.send(std::move(Packet{}.put(job_.name).put(meeting_).put(caller.nonce)));
      if (callers_.size() > most_callers) callers_.pop_front();
    }
  }
  for (const Descriptor& listener : listeners_) awaited.push_back({listener.get(), POLLIN, 0});
} catch (const Shortage& shortage) {
  shortage_ = shortage;
}

/// Says whether the caller has been dealt with.
bool Reception::hear(Caller& caller) try {
  std::optional<Packet> packet = caller.connection.receive();
  if (!packet) return false;
  Packet fields{packet->get_text()};
  const std::string transcript = caller.nonce + fields.bytes();
  if (!job_.is_signed("claim", transcript, packet->get_text())) {
    refused_ = true;
    caller.connection.send(std::move(Packet{}.put("")));
    caller.connection.flush();
    return true;
  }
  const Claim claim{fields.get<std::int32_t>(), fields.get<std::int32_t>(), fields.get<std::uint64_t>(),
                    fields.get_text()};
  const bool is_guest = claim.rank > 0 && claim.rank < job_.size;
  const bool is_back = is_guest && guests_[claim.rank].identity == claim.identity;
  // After an exchange or a failure, a new caller is early for the next meeting, and will call again.
  const bool is_early = missing_ == 0 && !is_back && (hub_.exchanges() != 0 || hub_.failure());
  if (claim.identity.empty() || is_early) return true;
  caller.connection.send(std::move(Packet{}.put(job_.sign("welcome", transcript))));
  if (is_back) {
    hub_.seat(claim.rank, std::move(caller.connection), claim.exchanges);
  } else {
    admit(std::move(caller.connection), claim);
  }
  return true;
} catch (const Error&) {
  return true;
}

void Reception::admit(Connection connection, const Claim& claim) {
  if (claim.size != job_.size) {
    hub_.fail({Cause::mismatch, fmt::format("ranks disagree on WORLD_SIZE: rank 0 has {}, and rank {} has {}",
                                            job_.size, claim.rank, claim.size)});
  }
  const std::optional<IpAddress> reached = local_address_of(connection.socket());
  // Whoever chose a loopback address may count on it to keep strangers out.
  const bool expects_other_hosts = !job_.secret.empty() || !variable("LOCAL_WORLD_SIZE").empty();
  if (is_on_loopback_ && !(reached && reached->is_loopback()) && !expects_other_hosts) {
    hub_.fail({Cause::mismatch,
               fmt::format("rank {} came from another host, but rank 0 has MASTER_ADDR={}; give all ranks an "
                           "address that every host can reach, or set LOCAL_WORLD_SIZE or TUTTI_SECRET",
                           claim.rank, job_.host)});
  }
  if (!route_ || route_->is_loopback()) route_ = reached;
  const bool exists = claim.rank >= 0 && claim.rank < job_.size;
  // The seat of a process that has gone is free for one that was started in its place.
  if (exists && claim.rank != 0 && !hub_.is_connected(claim.rank)) {
    if (std::exchange(guests_[claim.rank].identity, claim.identity).empty()) --missing_;
    return hub_.seat(claim.rank, std::move(connection));
  }
  if (exists) hub_.fail({Cause::mismatch, fmt::format("two processes have RANK={}", claim.rank)});
  hub_.turn_away(std::move(connection));
}

}  // namespace tutti::runtime
