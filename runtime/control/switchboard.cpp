#include "runtime/control/switchboard.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <span>

#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t waker_token = 0;
/// Strays can't use up descriptors: only so many callers may wait to greet, and only so long.
constexpr std::size_t most_callers = 128;
constexpr auto greeting_time = 60s;
constexpr auto pause_in_shortage = 2ms;

bool same_secret(const Secret& a, const Secret& b) { return ((a[0] ^ b[0]) | (a[1] ^ b[1])) == 0; }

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
  waker_ = {};
  listeners_.clear();
  lines_.clear();
  peers_.clear();
  dials_.clear();
  callers_.clear();
  // The thread does not exist in this process, so its handle may be neither joined nor destroyed.
  new (&thread_) std::thread;
}

void Switchboard::wake() {
  insist_on([&] { return eventfd_write(waker_.get(), 1); });
}

void Switchboard::watch(int descriptor, Token token, int operation, bool writing) {
  epoll_event event{.events = EPOLLIN | (writing ? EPOLLOUT : 0U), .data = {.u64 = token}};
  if (!insist_on([&] { return epoll_ctl(poller_.get(), operation, descriptor, &event); }))
    throw_system_failure("can't watch a socket", errno);
}

std::uint16_t Switchboard::listen(const IpAddress& address) {
  SocketAddress bound = SocketAddress::of(address, 0);
  Descriptor listener = listen_on(bound);
  watch(listener.get(), ++last_token_, EPOLL_CTL_ADD, false);
  listeners_[last_token_] = std::move(listener);
  return bound.port();
}

void Switchboard::let_go(std::uint64_t peer) {
  if (const auto dial = dials_.find({peer, 0}); dial != dials_.end()) erase(dial->second);
  given_up_.erase({peer, 0});
  const auto found = peers_.find(peer);
  if (found == peers_.end()) return;
  found->second.is_let_go = true;
  if (found->second.lines.empty()) peers_.erase(found);
}

void Switchboard::close_socket(Line& line) {
  if (line.connection) epoll_ctl(poller_.get(), EPOLL_CTL_DEL, line.connection->socket(), nullptr);
  line.connection.reset();
}

void Switchboard::erase(Token token) {
  Line& line = lines_.at(token);
  close_socket(line);
  if (line.dial) dials_.erase({line.peer, line.greeting.group});
  callers_.erase(token);
  lines_.erase(token);
}

/// The error is 0 if the other end has hung up.
void Switchboard::drop(Token token, int error, const std::string& reason) {
  const Line& line = lines_.at(token);
  if (line.dial) return note_failed_attempt(token, error, reason);
  const auto found = peers_.find(line.peer);
  erase(token);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  const bool was_sending = !peer.lines.empty() && peer.lines.back() == token;
  std::erase(peer.lines, token);
  if (!was_sending) return;
  if (!peer.lines.empty()) {
    send_kept_frames(peer);
  } else if (peer.is_let_go) {
    peers_.erase(found);
  } else if (peer.contact) {
    dial_peer(peer, error == 0);
  }
}

/// It drops no line, since the handler may be sending while that very line is read.
void Switchboard::flush(Token token, Line& line) {
  const bool left = line.connection->flush();
  must_pause_ |= line.connection->is_held_up();
  try {
    if (left != std::exchange(line.wants_to_write, left))
      watch(line.connection->socket(), token, EPOLL_CTL_MOD, left);
  } catch (const Error&) {
    line.connection->break_off(ENOMEM);
  }
}

void Switchboard::send_frame(const Peer& peer, Packet frame) {
  if (peer.lines.empty()) return;
  Line& line = lines_.at(peer.lines.back());
  line.connection->send(std::move(frame));
  flush(peer.lines.back(), line);
}

void Switchboard::send_kept_frames(const Peer& peer) {
  for (Packet& frame : peer.session.kept_frames()) send_frame(peer, std::move(frame));
}

void Switchboard::send(std::uint64_t peer, Packet packet) {
  const auto found = peers_.find(peer);
  if (found == peers_.end()) return;
  send_frame(found->second, found->second.session.frame(std::move(packet), !last_words_.empty()));
}

void Switchboard::send_to_all(const Packet& packet) {
  for (const auto& [id, peer] : peers_) send(id, Packet{packet.bytes()});
}

void Switchboard::send_last_words(const Packet& packet) {
  last_words_ = packet.bytes();
  send_to_all(packet);
}

bool Switchboard::awaits_receipts() const {
  return std::ranges::any_of(peers_, [&](const auto& entry) {
    const auto& [id, peer] = entry;
    if (peer.is_let_go || !peer.session.awaits_receipt()) return false;
    const auto dial = dials_.find({id, 0});
    return !peer.lines.empty() ||
           (dial != dials_.end() && lines_.at(dial->second).dial->hopeless_at() == WaitingClock::never);
  });
}

Credentials Switchboard::credentials_of(std::uint64_t peer) const {
  return lines_.at(peers_.at(peer).lines.back()).connection->peer_credentials();
}

void Switchboard::accept_from(const Descriptor& listener) {
  Descriptor socket = accept_on(listener);
  if (!socket) return;
  const Token token = ++last_token_;
  watch(socket.get(), token, EPOLL_CTL_ADD, false);
  Line& line = lines_[token];
  line.connection.emplace(std::move(socket));
  line.deadline = clock_.now() + greeting_time;
  callers_.insert(token);
  serve_line(token);
  if (callers_.size() > most_callers) erase(*callers_.begin());
}

void Switchboard::finish_greeting(Token token, Line& line) {
  const std::optional<Greeting> greeting = line.connection->receive_greeting();
  if (!greeting) return;
  if (greeting->to != self_.id || greeting->from == 0 ||
      (line.dial ? greeting->from != line.peer : !same_secret(greeting->secret, self_.secret))) {
    throw ConnectionLost(ECONNREFUSED, "another process answered");
  }
  if (line.dial) {
    dials_.erase({line.peer, line.greeting.group});
    line.dial.reset();
    if (const auto peer = peers_.find(line.peer); peer != peers_.end())
      peer->second.reached_at = line.connection->peer_address();
  } else {
    callers_.erase(token);
    line.peer = greeting->from;
    line.greeting = *greeting;
    line.connection->send(Greeting{.from = self_.id, .to = line.peer, .group = greeting->group});
  }
  line.deadline = WaitingClock::never;
  if (line.greeting.group == 0) open(token, line);
  flush(token, line);
}

/// The new line takes over, since the peer may have dialed because an older one broke at its end alone.
void Switchboard::open(Token token, Line& line) {
  const auto [entry, is_new] = peers_.try_emplace(line.peer);
  Peer& peer = entry->second;
  peer.lines.push_back(token);
  peer.answered_at = clock_.now();
  peer.address = line.connection->peer_address();
  given_up_.erase({line.peer, 0});
  send_kept_frames(peer);
  if (!is_new) return;
  handler_.on_new_peer(line.peer);
  if (!last_words_.empty()) send(line.peer, Packet{last_words_});
}

void Switchboard::hand_over(Token token, Line& line) {
  line.connection->throw_if_broken();
  if (line.wants_to_write) return;
  watch(line.connection->socket(), token, EPOLL_CTL_DEL, false);
  handler_.on_link_socket(line.peer, line.greeting.group, line.connection->take_socket());
  lines_.erase(token);
}

void Switchboard::take_frame(Line& line, Packet frame) {
  Peer& peer = peers_.at(line.peer);
  const Session::Header header = peer.session.open(frame);
  if (header.is_new_packet) {
    // A malformed packet would be so again, whereas one for which there was no memory should come again.
    try {
      handler_.on_packet(line.peer, std::move(frame));
    } catch (const Error&) {
      peer.session.note_arrival(header);
      throw;
    }
    peer.session.note_arrival(header);
  }
  if (header.wants_receipt) line.connection->send(peer.session.receipt());
}

void Switchboard::serve_line(Token token) {
  const auto found = lines_.find(token);
  if (found == lines_.end() || !found->second.connection) return;
  Line& line = found->second;
  const auto is_greeted = [&] { return line.peer != 0 && !line.dial; };
  try {
    if (!is_greeted()) finish_greeting(token, line);
    const bool carries_packets = is_greeted() && line.greeting.group == 0;
    while (std::optional<Packet> frame = carries_packets ? line.connection->receive() : std::nullopt)
      take_frame(line, std::move(*frame));
    flush(token, line);
    if (is_greeted() && !carries_packets) hand_over(token, line);
  } catch (const ConnectionLost& loss) {
    drop(token, loss.error(), loss.what());
  } catch (const Error& error) {
    // What does not speak our protocol is not the process that we want.
    drop(token, ECONNREFUSED, error.what());
  } catch (const std::bad_alloc&) {
    drop(token, ENOMEM, "out of memory");
  }
}

void Switchboard::serve_event(Token token) try {
  if (eventfd_t ignored = 0; token == waker_token) eventfd_read(waker_.get(), &ignored);
  if (const auto listener = listeners_.find(token); listener != listeners_.end())
    accept_from(listener->second);
  serve_line(token);
} catch (const Error& error) {
  handler_.on_shortage(error);
  must_pause_ = true;
}

void Switchboard::serve() {
  std::array<epoll_event, 64> events{};
  for (int count = 0;;) {
    std::optional<Clock::duration> longest_wait;
    std::unique_lock lock(mutex_);
    try {
      for (const epoll_event& event : std::span{events}.first(static_cast<std::size_t>(std::max(count, 0))))
        serve_event(event.data.u64);
      if (const Time next = serve_deadlines(); next != WaitingClock::never)
        longest_wait = std::clamp<Clock::duration>(next - clock_.now(), {}, WaitingClock::longest_sleep);
      handler_.after_round();
    } catch (const std::exception&) {
      // There was no memory. What was not served is still ready or due.
      longest_wait = WaitingClock::longest_sleep;
      must_pause_ = true;
    }
    if (stopping_) return;
    const bool pauses = std::exchange(must_pause_, false);
    lock.unlock();
    if (pauses) std::this_thread::sleep_for(pause_in_shortage);
    count = epoll_wait(
        poller_.get(), events.data(), events.size(),
        longest_wait ? static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(*longest_wait).count())
                     : -1);
  }
}

}  // namespace tutti::runtime
