#include "runtime/control/switchboard.hpp"

#include <fmt/format.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <span>
#include <system_error>

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t waker_token = 0;
/// Strays can't use up descriptors: only so many callers may wait to greet, and only so long.
constexpr std::size_t most_callers = 128;
constexpr auto greeting_time = 60s;
/// For an address that has another after it. The last one gets as long as the kernel gives it.
constexpr auto address_time = 5s;

bool same_secret(const Secret& a, const Secret& b) { return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0; }

bool is_connected(int socket) {
  sockaddr_storage peer{};
  socklen_t length = sizeof peer;
  return getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &length) == 0;
}

std::deque<SocketAddress> network_addresses(const Contact& peer) {
  std::deque<SocketAddress> addresses;
  for (const Listeners::Entry& entry : peer.listeners.entries) {
    if (entry.port != 0) addresses.push_back(SocketAddress::of(entry.address, entry.port));
  }
  return addresses;
}

}  // namespace

Switchboard::Switchboard(const Contact& self, std::mutex& mutex, Handler& handler)
    : self_(self),
      mutex_(mutex),
      handler_(handler),
      poller_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "can't create an epoll instance")),
      waker_(Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "can't create an eventfd")) {
  watch(waker_.get(), waker_token, EPOLL_CTL_ADD, false);
  SocketAddress local = SocketAddress::of_process(self.id);
  const Descriptor& listener = listeners_[++last_token_] = listen_on(local);
  watch(listener.get(), last_token_, EPOLL_CTL_ADD, false);
  thread_ = start_thread("tutti-control", [this] { serve(); });
}

void Switchboard::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    wake();
  }
  thread_.join();
}

void Switchboard::abandon() {
  poller_ = {};
  listeners_.clear();
  lines_.clear();
  lines_by_peer_.clear();
  // The thread does not exist in this process, so its handle may be neither joined nor destroyed.
  new (&thread_) std::thread;
}

void Switchboard::wake() { eventfd_write(waker_.get(), 1); }

void Switchboard::watch(int descriptor, Token token, int operation, bool writing) {
  epoll_event event{.events = EPOLLIN | (writing ? EPOLLOUT : 0U), .data = {.u64 = token}};
  if (epoll_ctl(poller_.get(), operation, descriptor, &event) != 0)
    throw system_failure("can't watch a socket", errno);
}

std::uint16_t Switchboard::listen(const IpAddress& address) {
  SocketAddress bound = SocketAddress::of(address, 0);
  Descriptor listener = listen_on(bound);
  watch(listener.get(), ++last_token_, EPOLL_CTL_ADD, false);
  listeners_[last_token_] = std::move(listener);
  return bound.port();
}

void Switchboard::connect(const Contact& peer) {
  if (lines_by_peer_.contains(peer.id)) return;
  const bool local = peer.machine == self_.machine;
  start_dial(peer, local ? std::deque{SocketAddress::of_process(peer.id)} : network_addresses(peer), 0);
}

void Switchboard::dial_link(const Contact& peer, std::uint16_t loopback_port, std::uint64_t group) {
  const bool local = peer.machine == self_.machine;
  start_dial(
      peer,
      local ? std::deque{SocketAddress::of(IpAddress::loopback(), loopback_port)} : network_addresses(peer),
      group);
}

void Switchboard::start_dial(const Contact& peer, std::deque<SocketAddress> addresses, std::uint64_t group) {
  const Token token = ++last_token_;
  Line& line = lines_[token];
  line.peer = peer.id;
  line.dial = Dial{.greeting = {self_.id, peer.id, peer.secret, group}, .addresses = std::move(addresses)};
  if (group == 0) lines_by_peer_.emplace(peer.id, token);
  dial_next(token, line);
}

void Switchboard::dial_next(Token token, Line& line) {
  Dial& dial = *line.dial;
  if (dial.addresses.empty()) return drop(token, "it has no address");
  const SocketAddress& address = dial.addresses.front();
  try {
    line.connection.emplace(make_socket(address));
    if (::connect(line.connection->socket(), address.get(), address.length) != 0 && errno != EINPROGRESS) {
      return drop(token, std::generic_category().message(errno));
    }
    watch(line.connection->socket(), token, EPOLL_CTL_ADD, true);
  } catch (const Error& error) {
    handler_.on_exhausted(error);
    return drop(token, error.what());
  }
  line.wants_to_write = true;
  line.connection->send(dial.greeting);
  line.deadline = dial.addresses.size() > 1 ? Clock::now() + address_time : Clock::time_point::max();
  if (dial.addresses.size() > 1) wake();
}

void Switchboard::close_socket(Line& line) {
  if (line.connection) epoll_ctl(poller_.get(), EPOLL_CTL_DEL, line.connection->socket(), nullptr);
  line.connection.reset();
}

void Switchboard::drop(Token token, const std::string& reason) {
  Line& line = lines_.at(token);
  close_socket(line);
  if (line.dial && !line.dial->addresses.empty()) {
    Dial& dial = *line.dial;
    // A busy listener may have taken us for a stray, so the last address gets a few more tries.
    if (dial.addresses.size() > 1 || dial.retries-- == 0) {
      dial.failures +=
          fmt::format("{}{}: {}", dial.failures.empty() ? "" : "; ", dial.addresses.front().text(), reason);
      dial.addresses.pop_front();
    }
    if (!dial.addresses.empty()) return dial_next(token, line);
  }
  Line gone = std::move(line);
  lines_.erase(token);
  std::erase_if(lines_by_peer_, [&](const auto& entry) { return entry.second == token; });
  const bool connected = lines_by_peer_.contains(gone.peer);
  if (!gone.dial) {
    if (gone.peer != 0 && !connected) handler_.on_hang_up(gone.peer);
  } else if (connected && gone.dial->greeting.group == 0) {
    for (Packet& packet : gone.dial->held) send(gone.peer, std::move(packet));
  } else {
    handler_.on_unreachable(gone.peer, gone.dial->failures.empty() ? reason : gone.dial->failures);
  }
}

void Switchboard::flush(Token token, Line& line) {
  const bool left = line.connection->flush();
  if (left != std::exchange(line.wants_to_write, left))
    watch(line.connection->socket(), token, EPOLL_CTL_MOD, left);
}

void Switchboard::queue(Token token, Packet packet) {
  Line& line = lines_.at(token);
  if (line.dial) {
    line.dial->held.push_back(std::move(packet));
    return;
  }
  line.connection->send(std::move(packet));
  flush(token, line);
}

void Switchboard::send(std::uint64_t peer, Packet packet) {
  const auto first = lines_by_peer_.lower_bound(peer);
  if (first != lines_by_peer_.end() && first->first == peer) queue(first->second, std::move(packet));
}

void Switchboard::send_to_all(const Packet& packet) {
  for (const auto& [peer, token] : lines_by_peer_) queue(token, Packet{packet.bytes()});
}

void Switchboard::send_last_words(const Packet& packet) {
  last_words_ = packet.bytes();
  send_to_all(packet);
}

bool Switchboard::has_unsent() const {
  return std::any_of(lines_by_peer_.begin(), lines_by_peer_.end(), [&](const auto& entry) {
    const Line& line = lines_.at(entry.second);
    return line.dial || line.wants_to_write;
  });
}

Credentials Switchboard::credentials_of(std::uint64_t peer) const {
  for (auto [entry, end] = lines_by_peer_.equal_range(peer); entry != end; ++entry) {
    if (const Line& line = lines_.at(entry->second); line.open()) return line.connection->peer_credentials();
  }
  return {};
}

void Switchboard::accept_from(const Descriptor& listener) {
  Descriptor socket = accept_on(listener);
  if (!socket) return;
  const Token token = ++last_token_;
  watch(socket.get(), token, EPOLL_CTL_ADD, false);
  Line& line = lines_[token];
  line.connection.emplace(std::move(socket));
  line.deadline = Clock::now() + greeting_time;
  callers_.push_back(token);
  serve_line(token);
  std::erase_if(callers_,
                [&](Token caller) { return !lines_.contains(caller) || lines_.at(caller).peer != 0; });
  if (callers_.size() > most_callers) drop(callers_.front(), "too many callers");
}

/// Says whether the line now carries packets.
bool Switchboard::finish_greeting(Token token, Line& line) {
  const std::optional<Greeting> greeting = line.connection->receive_greeting();
  if (!greeting) return false;
  if (greeting->to != self_.id || greeting->from == 0 ||
      (line.dial ? greeting->from != line.peer : !same_secret(greeting->secret, self_.secret))) {
    throw Error(Cause::transport, "another process answered");
  }
  const std::uint64_t group = line.dial ? line.dial->greeting.group : greeting->group;
  if (line.dial) {
    for (Packet& packet : line.dial->held) line.connection->send(std::move(packet));
    line.dial.reset();
  } else {
    line.peer = greeting->from;
    line.connection->send(Greeting{.from = self_.id, .to = line.peer, .group = group});
    if (group == 0) lines_by_peer_.emplace(line.peer, token);
    if (group == 0 && !last_words_.empty()) line.connection->send(Packet{last_words_});
  }
  line.deadline = Clock::time_point::max();
  flush(token, line);
  if (group == 0) return true;
  epoll_ctl(poller_.get(), EPOLL_CTL_DEL, line.connection->socket(), nullptr);
  handler_.on_link_socket(line.peer, group, line.connection->take_socket());
  lines_.erase(token);
  return false;
}

void Switchboard::serve_line(Token token) {
  const auto found = lines_.find(token);
  if (found == lines_.end()) return;
  Line& line = found->second;
  try {
    // A dial's error shows only once, and reading is what reports it.
    if (!line.open() && !finish_greeting(token, line)) {
      if (lines_.contains(token)) flush(token, line);
      return;
    }
    flush(token, line);
    while (std::optional<Packet> packet = line.connection->receive())
      handler_.on_packet(line.peer, std::move(*packet));
  } catch (const Error& error) {
    drop(token, error.what());
  }
}

Clock::time_point Switchboard::drop_overdue() {
  const Clock::time_point now = Clock::now();
  std::vector<Token> overdue;
  for (const auto& [token, line] : lines_) {
    if (line.deadline <= now) overdue.push_back(token);
  }
  for (const Token token : overdue) {
    Line& line = lines_.at(token);
    // A listener that has taken the call is only slow, and would take our hanging up for a death.
    if (line.dial && is_connected(line.connection->socket())) {
      line.deadline = Clock::time_point::max();
    } else {
      drop(token, "no answer");
    }
  }
  Clock::time_point next = Clock::time_point::max();
  for (const auto& [token, line] : lines_) next = std::min(next, line.deadline);
  return next;
}

void Switchboard::serve() {
  std::array<epoll_event, 64> events{};
  for (int count = 0;;) {
    Clock::time_point next = Clock::time_point::max();
    {
      const std::lock_guard lock(mutex_);
      try {
        for (const epoll_event& event :
             std::span{events}.first(static_cast<std::size_t>(std::max(count, 0)))) {
          const Token token = event.data.u64;
          if (eventfd_t ignored = 0; token == waker_token) eventfd_read(waker_.get(), &ignored);
          if (const auto listener = listeners_.find(token); listener != listeners_.end())
            accept_from(listener->second);
          serve_line(token);
        }
        next = drop_overdue();
      } catch (const std::exception& error) {
        handler_.on_exhausted(Error(Cause::resource, error.what()));
        exhausted_ = true;
      }
      if (stopping_) return;
    }
    // What could not be served is still ready, and would have us spin.
    if (std::exchange(exhausted_, false)) std::this_thread::sleep_for(20ms);
    const auto wait =
        std::chrono::ceil<std::chrono::milliseconds>(std::max(next - Clock::now(), Clock::duration{}));
    count = epoll_wait(poller_.get(), events.data(), events.size(),
                       next == Clock::time_point::max() ? -1 : static_cast<int>(wait.count()));
  }
}

}  // namespace tutti::runtime
