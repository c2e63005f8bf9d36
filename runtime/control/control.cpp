#include "runtime/control/control.hpp"

#include <algorithm>

#include "runtime/base/exiting.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/control/process_hooks.hpp"
#include "runtime/control/topic.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

/// At the end of a process, how long it waits to be heard, and for peers that may still need its verbs links.
constexpr auto linger_time = 2s;

}  // namespace

Control::Control(const Contact& self, const Doorbell& doorbell, Introductions& introductions)
    : self_(self), doorbell_(doorbell), introductions_(introductions), switchboard_(self, mutex_, *this) {
  ProcessHooks::add(*this);
}

Control::~Control() {
  if (in_forked_child_) return;
  begin_to_end();
  finish_ending(Clock::now());
  ProcessHooks::remove(*this);
  switchboard_.stop();
}

void Control::begin_to_end() {
  is_ending_ = true;
  switchboard_.wake();
}

void Control::finish_ending(Clock::time_point begun) {
  for (std::uint32_t rings = doorbell_.rings(); !may_end_ && Clock::now() < begun + linger_time;
       rings = doorbell_.rings())
    doorbell_.sleep(rings, 10ms);
  if (may_end_) return;
  const std::unique_lock lock = try_briefly_to_lock(mutex_);
  if (!lock) return;
  for (const auto& [key, link] : lingering_) link->drain(begun + 2 * linger_time);
}

void Control::after_round() {
  if (!is_ending_ || may_end_) return;
  if (!std::exchange(has_said_goodbye_, true)) say_goodbye();
  if (!lingering_.empty() || switchboard_.awaits_receipts()) return;
  may_end_ = true;
  doorbell_.ring();
}

void Control::say_goodbye() {
  for (auto& [group, state] : groups_) tell_silent_peers(group, bid_farewell(group, state));
  for (const auto& [group, former] : left_groups_.entries()) tell_silent_peers(group, former);
  switchboard_.send_last_words(packet_about(Topic::goodbye, 0));
}

bool Control::is_usable_at_exit() { return try_briefly_to_lock(mutex_).owns_lock(); }

Listeners Control::listen_outside(const std::vector<IpAddress>& addresses) {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; !listens_outside_ && i < std::min(addresses.size(), outside_.entries.size()); ++i) {
    try {
      if (outside_.entries[i].port == 0)
        outside_.entries[i] = {addresses[i], switchboard_.listen(addresses[i])};
    } catch (const Shortage&) {
      throw;
    } catch (const Error&) {
      // A lesser address may not be ready, as when IPv6 is still probing it.
      if (i == 0) throw;
    }
  }
  listens_outside_ = true;
  return outside_;
}

std::uint16_t Control::listen_for(const Contact& peer) {
  const std::lock_guard lock(mutex_);
  if (peer.machine == self_.machine && loopback_port_ == 0)
    loopback_port_ = switchboard_.listen(IpAddress::loopback());
  return loopback_port_;
}

void Control::dial_link(const Contact& peer, std::uint16_t port, std::uint64_t group) {
  const std::lock_guard lock(mutex_);
  switchboard_.dial_link(peer, port, group);
}

Descriptor Control::take_link_socket(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  Mailbox& box = mailbox(group, peer);
  box.socket_in_use = box.link_socket.get();
  return std::move(box.link_socket);
}

Switchboard::Trouble Control::trouble_with_link(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  return switchboard_.trouble_with(peer, group);
}

Control::Record& Control::join(std::uint64_t group, std::uint64_t serial, int size) {
  const std::lock_guard lock(mutex_);
  GroupState& state = groups_[group];
  state.joined = true;
  ++joined_groups_;
  if (std::exchange(is_idle_, false)) switchboard_.send_to_all(packet_about(Topic::idle, 0));
  state.serial = serial;
  state.size = static_cast<std::size_t>(size);
  if (const Failure* failure = failures_.find(group)) state.failure = failure->error;
  if (state.failure) state.record.alarm = true;
  return state.record;
}

void Control::leave(std::uint64_t group,
                    std::vector<std::pair<std::uint64_t, std::unique_ptr<Lingering>>> lingering) {
  const std::lock_guard lock(mutex_);
  GroupState& state = groups_.at(group);
  for (auto& [peer, link] : lingering) {
    const std::optional<CallLog>& log = state.peers[peer].log;
    if (!(log && log->left) && !fates_.contains(peer)) lingering_[{peer, group}] = std::move(link);
  }
  // The rest go under the lock too, since links of one group may share a completion queue.
  lingering.clear();
  switchboard_.cancel_links(group);
  const auto noted_links =
      std::ranges::count_if(state.peers, [](const auto& peer) { return peer.second.linked; });
  const bool all_are_linked =
      std::max(state.silent_peers.size(), static_cast<std::size_t>(noted_links)) + 1 >= state.size;
  // A counted group joins a run at no cost. One whose serial is its id stands alone, so it is added only if a
  // peer has no link to tell by.
  if (state.serial != group || !all_are_linked || state.failure) left_serials_.add(state.serial);
  left_groups_.add(group, bid_farewell(group, state));
  groups_.erase(group);
  is_idle_ = --joined_groups_ == 0;
  if (is_idle_) switchboard_.send_to_all(packet_about(Topic::idle, 1));
}

void Control::watch(const Contact& peer) {
  const std::lock_guard lock(mutex_);
  connect(peer);
}

void Control::connect(const Contact& peer) {
  if (!fates_.contains(peer.id) && !in_forked_child_) switchboard_.connect(peer);
}

void Control::send_note(const Contact& peer, std::uint64_t group, Packet note) {
  const std::lock_guard lock(mutex_);
  connect(peer);
  mailbox(group, peer.id).linked = true;
  switchboard_.send(
      peer.id,
      std::move(packet_about(Topic::note, group).put(groups_.at(group).serial).append(std::move(note))));
}

bool Control::has_left(std::uint64_t group, std::uint64_t serial) const {
  return !groups_.contains(group) && (left_groups_.find(group) != nullptr || left_serials_.contains(serial));
}

/// A note may come before this process has joined the group, and is then kept for it.
void Control::keep_note(std::uint64_t peer, std::uint64_t group, Packet note) {
  if (!has_left(group, note.get<std::uint64_t>()))
    groups_[group].peers[peer].notes.push_back(std::move(note));
}

std::optional<Packet> Control::take_note(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  std::deque<Packet>& notes = mailbox(group, peer).notes;
  if (notes.empty()) return std::nullopt;
  Packet note = std::move(notes.front());
  notes.pop_front();
  return note;
}

void Control::introduce(const Contact& peer) {
  const std::lock_guard lock(mutex_);
  connect(peer);
  send_introduction(peer.id, true);
}

void Control::send_introduction(std::uint64_t peer, bool wants_answer) {
  Packet packet = packet_about(Topic::introduction, wants_answer ? 1 : 0);
  switchboard_.send(peer, std::move(packet.append(introductions_.introduction_for(peer))));
}

void Control::note_silent_link(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  groups_.at(group).silent_peers.push_back(peer);
}

void Control::set_responder(Responder responder) {
  const std::lock_guard lock(mutex_);
  responder_ = std::move(responder);
}

void Control::send_to_responder(const Contact& peer, std::uint64_t group, Packet message) {
  const std::lock_guard lock(mutex_);
  connect(peer);
  mailbox(group, peer.id).linked = true;
  Packet packet = packet_about(Topic::responder, group);
  switchboard_.send(peer.id, std::move(packet.put(groups_.at(group).serial).append(std::move(message))));
}

void Control::respond(std::uint64_t peer, std::uint64_t group, Packet message) {
  const auto serial = message.get<std::uint64_t>();
  if (!responder_ || has_left(group, serial)) return;
  groups_[group].peers[peer].linked = true;
  if (std::optional<Packet> answer = responder_(peer, group, std::move(message)))
    switchboard_.send(
        peer, std::move(packet_about(Topic::responder, group).put(serial).append(std::move(*answer))));
}

void Control::on_packet(std::uint64_t peer, Packet packet) {
  const auto topic = packet.get<Topic>();
  const auto subject = packet.get<std::uint64_t>();
  switch (topic) {
    case Topic::note: keep_note(peer, subject, std::move(packet)); break;
    case Topic::query: return answer_query(peer, subject, std::move(packet));
    case Topic::log: return take_log(peer, subject, CallLog::decode(packet));
    case Topic::failure: {
      const Cause cause = std::min(packet.get<Cause>(), Cause::transport);
      spread_failure(subject, Error(cause, packet.get_text()));
      break;
    }
    case Topic::death: return spread_death(subject);
    case Topic::goodbye: return set_fate(peer, Fate::State::ended);
    case Topic::introduction: {
      const bool wants_answer = subject != 0;
      introductions_.on_introduction(peer, std::move(packet), switchboard_.credentials_of(peer));
      if (wants_answer) send_introduction(peer, false);
      break;
    }
    case Topic::responder: respond(peer, subject, std::move(packet)); break;
    case Topic::idle: return subject != 0 ? void(idle_peers_.insert(peer)) : void(idle_peers_.erase(peer));
    default: throw Error(Cause::transport, "a control message has an unknown topic");
  }
  doorbell_.ring();
}

void Control::on_link_socket(std::uint64_t peer, std::uint64_t group, Descriptor socket) {
  if (groups_.contains(group)) mailbox(group, peer).link_socket = std::move(socket);
  doorbell_.ring();
}

}  // namespace tutti::runtime
