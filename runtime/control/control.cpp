#include "runtime/control/control.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "runtime/base/exiting.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/control/process_hooks.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;
using State = Control::Fate::State;

enum class Topic : std::uint8_t { note, query, log, failure, death, goodbye, introduction, responder, idle };

constexpr std::size_t most_recent = 256;
constexpr std::size_t longest_failure = 4000;
/// At the end of a process, how long it waits to be heard, and for peers that may still need its verbs links.
constexpr auto linger_time = 2s;

/// The subject is a group; for a death, a process; for an introduction, whether it wants an answer; and for
/// `idle`, whether its sender is in no group.
Packet packet_about(Topic topic, std::uint64_t subject) {
  Packet packet;
  packet.put(topic).put(subject);
  return packet;
}

Packet news_of_failure(std::uint64_t group, const Error& failure) {
  return std::move(packet_about(Topic::failure, group).put(failure.cause()).put(failure.what()));
}

CallLog last_log(const History::Snapshot& history, std::optional<std::uint32_t> asker = {}) {
  CallLog log = history.log(asker);
  log.left = true;
  return log;
}

bool has_delivered_all(int socket) {
  int unacknowledged = 0;
  return socket >= 0 && ioctl(socket, SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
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
  for (std::size_t i = 0; i < left_groups_.keys.size(); ++i)
    tell_silent_peers(left_groups_.keys[i], left_groups_.values[i]);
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
  if (const Error* failure = failures_.find(group)) state.failure = *failure;
  if (state.failure) state.record.alarm = true;
  return state.record;
}

Control::FormerGroup Control::bid_farewell(std::uint64_t group, GroupState& state) {
  FormerGroup former{state.record.history.snapshot(), state.failure, std::move(state.silent_peers)};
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

void Control::ask_for_log(const Contact& peer, std::uint64_t group, int own_rank) {
  const std::lock_guard lock(mutex_);
  connect(peer);
  Packet query = packet_about(Topic::query, group);
  switchboard_.send(peer.id,
                    std::move(query.put(groups_.at(group).serial).put(static_cast<std::uint32_t>(own_rank))));
}

std::optional<CallLog> Control::log_of(std::uint64_t group, std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  return mailbox(group, peer).log;
}

void Control::announce_failure(std::uint64_t group, const Error& error) {
  const std::lock_guard lock(mutex_);
  spread_failure(group, error);
}

std::optional<Error> Control::failure_of(std::uint64_t group) {
  const std::lock_guard lock(mutex_);
  return groups_.at(group).failure;
}

const Error* Control::known_failure(std::uint64_t group) const {
  if (const auto state = groups_.find(group); state != groups_.end() && state->second.failure)
    return &*state->second.failure;
  const FormerGroup* left = left_groups_.find(group);
  return left != nullptr && left->failure ? &*left->failure : failures_.find(group);
}

std::optional<std::size_t> Control::fresh_failure() const {
  if (failures_.values.empty() || Clock::now() - failed_at_ > 1min) return std::nullopt;
  return (failures_.oldest + failures_.values.size() - 1) % failures_.values.size();
}

std::optional<Error> Control::latest_failure() {
  const std::lock_guard lock(mutex_);
  const std::optional<std::size_t> index = fresh_failure();
  return index ? std::optional{failures_.values[*index]} : std::nullopt;
}

/// This process may end on its failure before the peer comes to ask.
void Control::on_new_peer(std::uint64_t peer) {
  if (const std::optional<std::size_t> index = fresh_failure())
    switchboard_.send(peer, news_of_failure(failures_.keys[*index], failures_.values[*index]));
}

Control::Fate Control::fate_of(std::uint64_t peer) {
  const std::lock_guard lock(mutex_);
  if (const auto found = fates_.find(peer); found != fates_.end()) return {found->second};
  Switchboard::Trouble trouble = switchboard_.trouble_with(peer, 0);
  return {trouble.has_given_up ? State::unreachable : State::alive, std::move(trouble.reason)};
}

std::set<std::uint64_t> Control::dead_peers() {
  const std::lock_guard lock(mutex_);
  std::set<std::uint64_t> dead;
  for (const auto& [peer, fate] : fates_) {
    if (fate == State::dead) dead.insert(peer);
  }
  return dead;
}

void Control::note_shortage(const Error& error) {
  const std::lock_guard lock(mutex_);
  on_shortage(error);
}

void Control::on_shortage(const Error& error) { shortage_.emplace(error, Clock::now()); }

const Error* Control::current_shortage() const {
  return shortage_ && Clock::now() - shortage_->second < 1s ? &shortage_->first : nullptr;
}

std::optional<Error> Control::recent_shortage() {
  const std::lock_guard lock(mutex_);
  const Error* shortage = current_shortage();
  return shortage == nullptr ? std::nullopt : std::optional{*shortage};
}

void Control::send_log(std::uint64_t peer, std::uint64_t group, const CallLog& log) {
  Packet packet = packet_about(Topic::log, group);
  log.encode(packet);
  switchboard_.send(peer, std::move(packet));
}

void Control::answer_query(std::uint64_t peer, std::uint64_t group, Packet query) {
  const auto serial = query.get<std::uint64_t>();
  const auto asker = query.get<std::uint32_t>();
  if (const Error* failure = known_failure(group)) switchboard_.send(peer, news_of_failure(group, *failure));
  CallLog log;
  if (const auto state = groups_.find(group); state != groups_.end() && state->second.joined) {
    log = state->second.record.history.snapshot().log(asker);
    const auto box = state->second.peers.find(peer);
    log.has_delivered = box != state->second.peers.end() && !state->second.failure &&
                        has_delivered_all(box->second.socket_in_use);
  } else if (const FormerGroup* left = left_groups_.find(group)) {
    log = last_log(left->history, asker);
  } else {
    log.left = log.is_forgotten = left_serials_.contains(serial);
  }
  if (const Error* shortage = current_shortage()) log.shortage = shortage->what();
  send_log(peer, group, log);
  if (is_idle_) switchboard_.send(peer, packet_about(Topic::idle, 1));
}

void Control::take_log(std::uint64_t peer, std::uint64_t group, CallLog log) {
  if (log.left) lingering_.erase({peer, group});
  const auto state = groups_.find(group);
  if (state == groups_.end()) return;
  // What a peer said as it left is worth more than what it remembers later.
  std::optional<CallLog>& known = state->second.peers[peer].log;
  if (!known || !known->left || (log.left && !log.is_forgotten)) known = std::move(log);
}

void Control::spread_failure(std::uint64_t group, const Error& error) {
  const Error failure(error.cause(), std::string{error.what()}.substr(0, longest_failure));
  if (const auto state = groups_.find(group); state != groups_.end() && !state->second.failure) {
    state->second.failure = failure;
    state->second.record.alarm = true;
  }
  if (failed_groups_.contains(group)) return;
  failed_groups_.add(group);
  failures_.add(group, failure);
  failed_at_ = Clock::now();
  std::erase_if(lingering_, [&](const auto& entry) { return entry.first.second == group; });
  switchboard_.cancel_links(group);
  switchboard_.send_to_all(news_of_failure(group, failure));
}

void Control::set_fate(std::uint64_t peer, State fate) {
  fates_[peer] = fate;
  idle_peers_.erase(peer);
  switchboard_.let_go(peer);
  std::erase_if(lingering_, [&](const auto& entry) { return entry.first.first == peer; });
}

void Control::spread_death(std::uint64_t peer) {
  if (fates_.contains(peer)) return switchboard_.let_go(peer);
  if (peer == self_.id) return;
  if (idle_peers_.contains(peer)) return set_fate(peer, State::ended);
  set_fate(peer, State::dead);
  switchboard_.send_to_all(packet_about(Topic::death, peer));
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
    case Topic::goodbye: return set_fate(peer, State::ended);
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
