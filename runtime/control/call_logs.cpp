// The part of the control that tells peers which calls this process has made, and keeps what they tell of
// theirs. A stalled rank compares the two.
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "runtime/control/control.hpp"
#include "runtime/control/topic.hpp"

namespace tutti::runtime {
namespace {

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

}  // namespace tutti::runtime
