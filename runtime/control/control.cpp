#include "runtime/control/control.hpp"

#include <algorithm>

#include "runtime/control/process_hooks.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;
using State = Control::Fate::State;

enum class Topic : std::uint8_t { note, query, log, failure, death, goodbye, introduction, responder };

constexpr std::size_t most_recent = 256;
constexpr std::size_t longest_failure = 4000;
/// At the end of a process, how long it waits to be heard, and for peers that may still need its verbs links.
constexpr auto linger_time = 2s;

/// The subject is a group; for a death, a process; and for an introduction, whether it wants an answer.
Packet packet_about(Topic topic, std::uint64_t subject) {
  Packet packet;
  packet.put(topic).put(subject);
  return packet;
}

CallLog last_log(const History::Snapshot& history, std::optional<std::uint32_t> asker = {}) {
  CallLog log = history.log(asker);
  log.left = true;
  return log;
}

}  // namespace

template <class Value>
void Control::Recent<Value>::add(std::uint64_t key, Value value) {
  if (keys.size() < most_recent) {
    values.push_back(std::move(value));
    keys.push_back(key);
    return;
  }
  values[oldest] = std::move(value);
  keys[oldest] = key;
  oldest = (oldest + 1) % most_recent;
}

template <class Value>
const Value* Control::Recent<Value>::find(std::uint64_t key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? nullptr : &values[found - keys.begin()];
}

Control::Control(const Contact& self, const Doorbell& doorbell, Introductions& introductions)
    : self_(self), doorbell_(doorbell), introductions_(introductions), switchboard_(self, mutex_, *this) {
  ProcessHooks::add(*this);
}

Control::~Control() {
  ProcessHooks::remove(*this);
  say_goodbye();
  switchboard_.stop();
}

void Control::say_goodbye() {
  std::unique_lock lock(mutex_);
  for (auto& [group, state] : groups_) tell_silent_peers(group, bid_farewell(group, state));
  for (std::size_t i = 0; i < left_groups_.keys.size(); ++i)
    tell_silent_peers(left_groups_.keys[i], left_groups_.values[i]);
  switchboard_.send_last_words(packet_about(Topic::goodbye, 0));
  const Clock::time_point deadline = Clock::now() + linger_time;
  while ((switchboard_.has_unsent() || !lingering_.empty()) && Clock::now() < deadline) {
    lock.unlock();
    std::this_thread::sleep_for(200us);
    lock.lock();
  }
  for (const auto& [key, link] : lingering_) link->drain(deadline + linger_time);
}

Listeners Control::listen_outside(const std::vector<IpAddress>& addresses) {
  const std::lock_guard lock(mutex_);
  if (!outside_) {
    Listeners listeners;
    for (std::size_t i = 0; i < std::min(addresses.size(), listeners.entries.size()); ++i) {
      try {
        listeners.entries[i] = {addresses[i], switchboard_.listen(addresses[i])};
      } catch (const Error&) {
        // A lesser address may not be ready, as when IPv6 is still probing it.
        if (i == 0) throw;
      }
    }
    outside_ = listeners;
  }
  return *outside_;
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
  return std::move(mailbox(group, peer)->link_socket);
}

Control::Mailbox* Control::mailbox(std::uint64_t group, std::uint64_t peer) {
  const bool was_left = !groups_.contains(group) && left_groups_.find(group) != nullptr;
  return was_left ? nullptr : &groups_[group].peers[peer];
}

Control::Record& Control::join(std::uint64_t group) {
  const std::lock_guard lock(mutex_);
  GroupState& state = groups_[group];
  state.joined = true;
  if (failures_.find(group) != nullptr) state.record.alarm = true;
  return state.record;
}

Control::FormerGroup Control::bid_farewell(std::uint64_t group, GroupState& state) {
  FormerGroup former{state.record.history.snapshot(), std::move(state.silent_peers)};
  std::optional<CallLog> log;
  for (const auto& [peer, box] : state.peers) {
    if (!state.joined || (!box.linked && box.notes.empty())) continue;
    if (!log) log = last_log(former.history);
    send_log(peer, group, *log);
  }
  return former;
}

void Control::tell_silent_peers(std::uint64_t group, const FormerGroup& former) {
  const CallLog log = last_log(former.history);
  for (const std::uint64_t peer : former.silent_peers) {
    if (!fates_.contains(peer)) send_log(peer, group, log);
  }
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
  left_groups_.add(group, bid_farewell(group, state));
  groups_.erase(group);
}

void Control::watch(const Contact& peer) {
  const std::lock_guard lock(mutex_);
  if (!fates_.contains(peer.id)) switchboard_.connect(peer);
}

void Control::send_note(const Contact& peer, std::uint64_t group, Packet note) {
  watch(peer);
  const std::lock_guard lock(mutex_);
  mailbox(group, peer.id)->linked = true;
  switchboard_.send(peer.id, std::move(packet_about(Topic::note, group).append(std::move(note))));
}

std::optional<Packet> Control::take_note(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  std::deque<Packet>& notes = mailbox(group, peer)->notes;
  if (notes.empty()) return std::nullopt;
  Packet note = std::move(notes.front());
  notes.pop_front();
  return note;
}

void Control::introduce(const Contact& peer) {
  watch(peer);
  const std::lock_guard lock(mutex_);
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
  watch(peer);
  const std::lock_guard lock(mutex_);
  mailbox(group, peer.id)->linked = true;
  switchboard_.send(peer.id, std::move(packet_about(Topic::responder, group).append(std::move(message))));
}

void Control::respond(std::uint64_t peer, std::uint64_t group, Packet message) {
  Mailbox* box = responder_ ? mailbox(group, peer) : nullptr;
  if (box == nullptr) return;
  box->linked = true;
  if (std::optional<Packet> answer = responder_(peer, group, std::move(message)))
    switchboard_.send(peer, std::move(packet_about(Topic::responder, group).append(std::move(*answer))));
}

void Control::ask_for_log(const Contact& peer, std::uint64_t group, int own_rank) {
  watch(peer);
  const std::lock_guard lock(mutex_);
  switchboard_.send(peer.id,
                    std::move(packet_about(Topic::query, group).put(static_cast<std::uint32_t>(own_rank))));
}

std::optional<CallLog> Control::log_of(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  return mailbox(group, peer)->log;
}

void Control::announce_failure(std::uint64_t group, const Error& error) {
  const std::lock_guard lock(mutex_);
  spread_failure(group, error);
}

std::optional<Error> Control::failure_of(std::uint64_t group) {
  const std::lock_guard lock(mutex_);
  const Error* failure = failures_.find(group);
  return failure == nullptr ? std::nullopt : std::optional{*failure};
}

Control::Fate Control::fate_of(std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  const auto found = fates_.find(peer);
  return found == fates_.end() ? Fate{} : found->second;
}

std::set<std::uint64_t> Control::dead_peers() {
  const std::lock_guard lock(mutex_);
  std::set<std::uint64_t> dead;
  for (const auto& [peer, fate] : fates_) {
    if (fate.state == State::dead) dead.insert(peer);
  }
  return dead;
}

std::optional<Error> Control::recent_exhaustion() {
  const std::lock_guard lock(mutex_);
  return exhaustion_ && Clock::now() - exhaustion_->second < 1s ? std::optional{exhaustion_->first}
                                                                : std::nullopt;
}

void Control::send_log(std::uint64_t peer, std::uint64_t group, const CallLog& log) {
  Packet packet = packet_about(Topic::log, group);
  log.encode(packet);
  switchboard_.send(peer, std::move(packet));
}

void Control::answer_query(std::uint64_t peer, std::uint64_t group, std::uint32_t asker) {
  if (const Error* failure = failures_.find(group)) {
    switchboard_.send(
        peer, std::move(packet_about(Topic::failure, group).put(failure->cause()).put(failure->what())));
  }
  if (const FormerGroup* left = left_groups_.find(group)) {
    return send_log(peer, group, last_log(left->history, asker));
  }
  const auto state = groups_.find(group);
  send_log(peer, group,
           state == groups_.end() ? CallLog{} : state->second.record.history.snapshot().log(asker));
}

void Control::take_log(std::uint64_t peer, std::uint64_t group, CallLog log) {
  if (log.left) lingering_.erase({peer, group});
  if (const auto state = groups_.find(group); state != groups_.end())
    state->second.peers[peer].log = std::move(log);
}

void Control::spread_failure(std::uint64_t group, const Error& error) {
  const std::string text = std::string{error.what()}.substr(0, longest_failure);
  if (failures_.find(group) != nullptr) return;
  failures_.add(group, Error(error.cause(), text));
  if (const auto state = groups_.find(group); state != groups_.end()) state->second.record.alarm = true;
  std::erase_if(lingering_, [&](const auto& entry) { return entry.first.second == group; });
  switchboard_.send_to_all(packet_about(Topic::failure, group).put(error.cause()).put(text));
}

void Control::set_fate(std::uint64_t peer, Fate fate) {
  fates_[peer] = std::move(fate);
  std::erase_if(lingering_, [&](const auto& entry) { return entry.first.first == peer; });
}

void Control::spread_death(std::uint64_t peer) {
  const auto known = fates_.find(peer);
  if (peer == self_.id || (known != fates_.end() && known->second.state != State::unreachable)) return;
  set_fate(peer, {State::dead});
  switchboard_.send_to_all(packet_about(Topic::death, peer));
}

void Control::on_packet(std::uint64_t peer, Packet packet) {
  const auto topic = packet.get<Topic>();
  const auto subject = packet.get<std::uint64_t>();
  switch (topic) {
    case Topic::note:
      if (Mailbox* box = mailbox(subject, peer)) box->notes.push_back(std::move(packet));
      break;
    case Topic::query: return answer_query(peer, subject, packet.get<std::uint32_t>());
    case Topic::log: return take_log(peer, subject, CallLog::decode(packet));
    case Topic::failure: {
      const Cause cause = std::min(packet.get<Cause>(), Cause::transport);
      spread_failure(subject, Error(cause, packet.get_text()));
      break;
    }
    case Topic::death: return spread_death(subject);
    case Topic::goodbye: return set_fate(peer, {State::ended});
    case Topic::introduction: {
      const bool wants_answer = subject != 0;
      introductions_.on_introduction(peer, std::move(packet), switchboard_.credentials_of(peer));
      if (wants_answer) send_introduction(peer, false);
      break;
    }
    case Topic::responder: respond(peer, subject, std::move(packet)); break;
    default: throw Error(Cause::transport, "a control message has an unknown topic");
  }
  doorbell_.ring();
}

void Control::on_link_socket(std::uint64_t peer, std::uint64_t group, Descriptor socket) {
  if (Mailbox* box = mailbox(group, peer)) box->link_socket = std::move(socket);
  doorbell_.ring();
}

void Control::on_hang_up(std::uint64_t peer) { spread_death(peer); }

void Control::on_unreachable(std::uint64_t peer, const std::string& reason) {
  if (!fates_.contains(peer)) set_fate(peer, {State::unreachable, reason});
}

void Control::on_exhausted(const Error& error) { exhaustion_.emplace(error, Clock::now()); }

}  // namespace tutti::runtime
