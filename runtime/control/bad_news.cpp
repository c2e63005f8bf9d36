// The part of the control that learns of failures, deaths and shortages, and passes the first two on.
#include "runtime/control/control.hpp"
#include "runtime/control/topic.hpp"

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;
using State = Control::Fate::State;

constexpr std::size_t longest_failure = 4000;

/// Whether a failure at that time may still be the cause of a peer's trouble.
bool is_fresh(Clock::time_point failed_at) { return Clock::now() - failed_at <= 1min; }

}  // namespace

void Control::announce_failure(std::uint64_t group, const Error& error) {
  const std::lock_guard lock(mutex_);
  spread_failure(group, error);
}

void Control::spread_failure(std::uint64_t group, const Error& error) {
  const Error failure(error.cause(), std::string{error.what()}.substr(0, longest_failure));
  if (const auto state = groups_.find(group); state != groups_.end() && !state->second.failure) {
    state->second.failure = failure;
    state->second.record.alarm = true;
  }
  if (failed_groups_.contains(group)) return;
  failed_groups_.add(group);
  failures_.add(group, {failure, Clock::now()});
  std::erase_if(lingering_, [&](const auto& entry) { return entry.first.second == group; });
  switchboard_.cancel_links(group);
  switchboard_.send_to_all(news_of_failure(group, failure));
}

std::optional<Error> Control::failure_of(std::uint64_t group) {
  const std::lock_guard lock(mutex_);
  return groups_.at(group).failure;
}

const Error* Control::known_failure(std::uint64_t group) const {
  if (const auto state = groups_.find(group); state != groups_.end() && state->second.failure)
    return &*state->second.failure;
  const FormerGroup* left = left_groups_.find(group);
  if (left != nullptr && left->failure) return &*left->failure;
  const Failure* failure = failures_.find(group);
  return failure == nullptr ? nullptr : &failure->error;
}

std::optional<Error> Control::latest_failure() {
  const std::lock_guard lock(mutex_);
  if (failures_.entries().empty()) return std::nullopt;
  const Failure& latest = failures_.entries().back().value;
  return is_fresh(latest.time) ? std::optional{latest.error} : std::nullopt;
}

/// This process may end on its failure before the peer comes to ask.
void Control::on_new_peer(std::uint64_t peer) {
  for (const auto& [group, failure] : failures_.entries()) {
    if (is_fresh(failure.time)) switchboard_.send(peer, news_of_failure(group, failure.error));
  }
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

}  // namespace tutti::runtime
