#include "runtime/control/dial.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

/// A firewall that is being reloaded refuses too, so another host must keep it up for a while.
constexpr Clock::duration refusal_time = 1s;
/// This and the time that news takes must stay within the 5 s in which a death is to be named.
constexpr Clock::duration silence_time = 3s;
/// A neighbor table that is full, or a link that is just coming up, looks like a network with no route.
constexpr Clock::duration no_route_time = 30s;

bool is_no_route(int error) {
  return error == ENETUNREACH || error == EHOSTUNREACH || error == EAFNOSUPPORT || error == EACCES ||
         error == EPERM;
}

}  // namespace

Dial::Dial(const std::vector<SocketAddress>& addresses, bool has_answered) : has_answered_(has_answered) {
  for (const SocketAddress& address : addresses) targets_.push_back({address});
}

Clock::duration Dial::time_for_attempt() const { return 5s * (1 + std::min(rounds_, 5)); }

Clock::duration Dial::note_failure(int error, std::string reason, Time now) {
  targets_[turn_].error = error;
  targets_[turn_].reason = std::move(reason);
  if (error != ECONNREFUSED && error != ETIMEDOUT && !is_no_route(error)) note_sign_of_life();
  judge(now);
  if (++turn_ != targets_.size()) return {};
  turn_ = 0;
  return 1ms * (1 << std::min(rounds_++, 8));
}

void Dial::judge(Time now) {
  const auto refuses = [](const Target& target) { return target.error == ECONNREFUSED; };
  const auto leads_nowhere = [&](const Target& target) {
    return refuses(target) || is_no_route(target.error);
  };
  if (std::ranges::all_of(targets_, refuses)) {
    hopeless_at_ = std::min(hopeless_at_, address().is_local() ? now : now + refusal_time);
  } else if (!has_answered_ && std::ranges::all_of(targets_, leads_nowhere)) {
    hopeless_at_ = std::min(hopeless_at_, now + no_route_time);
  }
}

void Dial::note_hang_up(Time now) {
  if (targets_.size() == 1 && !address().is_local()) hopeless_at_ = now + silence_time;
}

std::string Dial::failures() const {
  std::string text;
  for (const Target& target : targets_) {
    if (!target.reason.empty())
      text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", target.address.text(), target.reason);
  }
  return text;
}

}  // namespace tutti::runtime
