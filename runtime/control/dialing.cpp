// The part of the switchboard that calls other processes, and calls again.
#include <sys/epoll.h>

#include <algorithm>
#include <system_error>

#include "runtime/base/limits.hpp"
#include "runtime/control/switchboard.hpp"

namespace tutti::runtime {
namespace {

/// A connection that broke sooner than this after it opened is not dialed again at once, since whatever broke
/// it may still be there.
constexpr std::chrono::milliseconds least_time_between_connections{20};

/// Only `known`, if that is one of them.
std::vector<SocketAddress> network_addresses(const Contact& peer, const std::optional<IpAddress>& known) {
  std::vector<SocketAddress> addresses;
  for (const Listeners::Entry& entry : peer.listeners.entries) {
    if (entry.port == 0) continue;
    if (entry.address == known) return {SocketAddress::of(entry.address, entry.port)};
    addresses.push_back(SocketAddress::of(entry.address, entry.port));
  }
  return addresses;
}

/// All of them, but `first` leads if it is one.
std::vector<SocketAddress> network_addresses_from(const Contact& peer,
                                                  const std::optional<IpAddress>& first) {
  std::vector<SocketAddress> addresses;
  for (const Listeners::Entry& entry : peer.listeners.entries) {
    if (entry.port != 0)
      addresses.insert(entry.address == first ? addresses.begin() : addresses.end(),
                       SocketAddress::of(entry.address, entry.port));
  }
  return addresses;
}

}  // namespace

void Switchboard::connect(const Contact& peer) {
  const auto [entry, is_new] = peers_.try_emplace(peer.id);
  Peer& known = entry->second;
  if (is_new) handler_.on_new_peer(peer.id);
  if (!known.contact) known.contact = peer;
  if (!known.lines.empty() || dials_.contains({peer.id, 0})) return;
  dial_peer(known, false);
}

void Switchboard::dial_peer(const Peer& peer, bool after_hang_up) {
  const Contact& contact = *peer.contact;
  if (dials_.contains({contact.id, 0})) return;
  const Token token =
      add_dial(contact,
               contact.machine == self_.machine ? std::vector{SocketAddress::of_process(contact.id)}
                                                : network_addresses(contact, peer.address),
               0);
  if (token == 0) return;
  Line& line = lines_.at(token);
  if (!peer.answered_at) return attempt(token, line);
  if (after_hang_up) line.dial->note_hang_up(clock_.now());
  line.deadline = *peer.answered_at + least_time_between_connections;
  wake();
}

void Switchboard::dial_link(const Contact& peer, std::uint16_t loopback_port, std::uint64_t group) {
  const auto known = peers_.find(peer.id);
  const std::optional<IpAddress> reached_at = known == peers_.end() ? std::nullopt : known->second.reached_at;
  const Token token = add_dial(peer,
                               peer.machine == self_.machine
                                   ? std::vector{SocketAddress::of(IpAddress::loopback(), loopback_port)}
                                   : network_addresses_from(peer, reached_at),
                               group);
  if (token != 0) attempt(token, lines_.at(token));
}

/// Returns 0 if there is nothing to dial.
Switchboard::Token Switchboard::add_dial(const Contact& peer, const std::vector<SocketAddress>& addresses,
                                         std::uint64_t group) {
  if (addresses.empty()) {
    given_up_[{peer.id, group}] = "it has no address";
    return 0;
  }
  given_up_.erase({peer.id, group});
  const auto known = peers_.find(peer.id);
  const bool has_answered = group == 0 && known != peers_.end() && known->second.answered_at;
  const Token token = ++last_token_;
  lines_[token] = {.peer = peer.id,
                   .greeting = {self_.id, peer.id, peer.secret, group},
                   .dial = Dial{addresses, has_answered}};
  return dials_[{peer.id, group}] = token;
}

void Switchboard::cancel_links(std::uint64_t group) {
  std::vector<Token> unwanted;
  for (const auto& [purpose, token] : dials_) {
    if (purpose.second == group) unwanted.push_back(token);
  }
  for (const Token token : unwanted) erase(token);
  std::erase_if(given_up_, [&](const auto& entry) { return entry.first.second == group; });
}

void Switchboard::attempt(Token token, Line& line) {
  const SocketAddress& address = line.dial->address();
  try {
    line.connection.emplace(make_socket(address));
    if (::connect(line.connection->socket(), address.get(), address.length) != 0 && errno != EINPROGRESS) {
      const int error = errno;
      return note_failed_attempt(token, error, std::generic_category().message(error));
    }
    // A local call is through at once, and a listener that finds the greeting there need not keep it waiting.
    line.connection->send(line.greeting);
    line.wants_to_write = !address.is_local() || line.connection->flush();
    watch(line.connection->socket(), token, EPOLL_CTL_ADD, line.wants_to_write);
  } catch (const Shortage& shortage) {
    handler_.on_shortage(shortage);
    return note_failed_attempt(token, EMFILE, shortage.what());
  } catch (const Error& error) {
    return note_failed_attempt(token, EAFNOSUPPORT, error.what());
  }
  line.deadline = address.is_local() ? WaitingClock::never : clock_.now() + line.dial->time_for_attempt();
  if (!address.is_local()) wake();
}

void Switchboard::note_failed_attempt(Token token, int error, const std::string& reason) {
  Line& line = lines_.at(token);
  close_socket(line);
  const Time now = clock_.now();
  line.deadline = now + line.dial->note_failure(error, reason, now);
  wake();
}

void Switchboard::give_up(Token token) {
  const Line& line = lines_.at(token);
  const Purpose purpose{line.peer, line.greeting.group};
  std::string reason = line.dial->failures();
  erase(token);
  if (purpose.second == 0 && peers_.at(purpose.first).answered_at) return handler_.on_death(purpose.first);
  given_up_[purpose] = std::move(reason);
}

void Switchboard::serve_deadline(Token token, Time now) {
  Line& line = lines_.at(token);
  const bool is_superfluous = line.greeting.group == 0 && !peers_.at(line.peer).lines.empty();
  const bool is_connected = line.connection && line.connection->is_connected();
  if (is_connected) {
    // A listener that has taken the call is only slow, or stopped.
    line.dial->note_sign_of_life();
    line.deadline = WaitingClock::never;
  } else if (is_superfluous) {
    erase(token);
  } else if (line.dial->hopeless_at() <= now) {
    give_up(token);
  } else if (line.connection) {
    note_failed_attempt(token, ETIMEDOUT, "no answer");
  } else {
    attempt(token, line);
  }
}

Switchboard::Time Switchboard::serve_deadlines() {
  if (dials_.empty() && callers_.empty()) return WaitingClock::never;
  const Time now = clock_.now();
  while (!callers_.empty() && lines_.at(*callers_.begin()).deadline <= now) erase(*callers_.begin());
  const auto due_at = [&](Token token) {
    const Line& line = lines_.at(token);
    return std::min(line.deadline, line.dial->hopeless_at());
  };
  std::vector<Token> due;
  for (const auto& [purpose, token] : dials_) {
    if (due_at(token) <= now) due.push_back(token);
  }
  for (const Token token : due) {
    if (lines_.contains(token)) serve_deadline(token, now);
  }
  Time next = callers_.empty() ? WaitingClock::never : lines_.at(*callers_.begin()).deadline;
  for (const auto& [purpose, token] : dials_) next = std::min(next, due_at(token));
  return next;
}

Switchboard::Trouble Switchboard::trouble_with(std::uint64_t peer, std::uint64_t group) const {
  if (const auto lost = given_up_.find({peer, group}); lost != given_up_.end()) return {lost->second, true};
  const auto dial = dials_.find({peer, group});
  return {dial == dials_.end() ? "" : lines_.at(dial->second).dial->failures()};
}

}  // namespace tutti::runtime
