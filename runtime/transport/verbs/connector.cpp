#include "runtime/transport/verbs/connector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

namespace tutti::runtime {
namespace {

using namespace std::chrono_literals;

/// The device itself gives up on a packet only after half a minute, which is too long to wait for each pair.
constexpr Clock::duration quick_trial = 1s;
/// If no pair answers in that time, the best gets another trial, which outlasts a passing outage.
constexpr Clock::duration patient_trial = 10s;
/// Finding the peer's Ethernet address times out after about a second, as it does when many ranks ask at
/// once. It is tried again for this long in the last trial.
constexpr Clock::duration longest_address_lookup = 30s;
/// In an earlier trial, a port on another network looks the same, so only one with a like address is awaited.
constexpr Clock::duration likely_address_lookup = 5s;

}  // namespace

bool Connector::advance(Handshake& handshake) {
  for (;;) {
    if (!has_spoken_) {
      std::optional<Packet> own = own_note();
      if (!own) return false;
      handshake.send(std::move(*own));
      has_spoken_ = true;
    }
    std::optional<Packet> note = handshake.receive();
    if (!note) return false;
    has_spoken_ = false;
    switch (stage_) {
      case Stage::ports:
        plan_trials(*note);
        stage_ = Stage::offer;
        break;
      case Stage::offer:
        peer_offer_ = note->get_text();
        deadline_ = Clock::now() + time_for_address_lookup();
        stage_ = Stage::joining;
        break;
      case Stage::joining:
        // Nothing may be sent before the peer says that it can receive.
        if (!take_verdict(*note)) break;
        link_.send_probes(trials_.front().mtu_bytes);
        deadline_ = Clock::now() + trials_.front().patience;
        stage_ = Stage::probing;
        break;
      case Stage::probing:
        if (!take_verdict(*note)) break;
        const Trial& trial = trials_.front();
        devices_.remember_path(peer_process_, {trial.pair, trial.mtu_bytes});
        if (trial.mtu_bytes != mtu_of(trial.pair))
          devices_.warn_of_small_mtu(trial.mtu_bytes, mtu_of(trial.pair));
        return true;
    }
  }
}

std::optional<Packet> Connector::own_note() {
  Packet note;
  switch (stage_) {
    case Stage::ports:
      put_ports(note, devices_.ports());
      knows_of_no_path_ = devices_.knows_of_no_path(peer_process_);
      note.put<std::uint8_t>(knows_of_no_path_ ? 1 : 0);
      known_path_ = devices_.known_path(peer_process_);
      note.put(known_path_ ? known_path_->mtu_bytes : 0);
      if (known_path_) note.put(known_path_->pair);
      break;
    case Stage::offer:
      note.put(link_.open(devices_.open(pairs_[trials_.front().pair].own), queues_).bytes());
      break;
    case Stage::joining: return join();
    case Stage::probing: return await_probes();
  }
  return note;
}

int Connector::mtu_of(std::size_t pair) const {
  return std::min(devices_.ports()[pairs_[pair].own].mtu_bytes, peer_ports_[pairs_[pair].peer].mtu_bytes);
}

void Connector::plan_trials(Packet& note) {
  peer_ports_ = get_ports(note);
  if (note.get<std::uint8_t>() != 0 || knows_of_no_path_)
    throw Declined("an earlier link has found no path", Declined::Kind::broken);
  // The processes' ids decide who comes first, and not their ranks, so that all groups get the same list.
  pairs_ = pair_ports(devices_.ports(), peer_ports_, devices_.own_process() < peer_process_,
                      devices_.settings().verbs);
  const int mtu_bytes = note.get<int>();
  if (known_path_ && mtu_bytes == known_path_->mtu_bytes && note.get<std::size_t>() == known_path_->pair)
    trials_.push_back({known_path_->pair, mtu_bytes, quick_trial});
  for (std::size_t pair = 0; pair < pairs_.size(); ++pair)
    trials_.push_back({pair, mtu_of(pair), quick_trial});
  trials_.push_back({trials_.front().pair, trials_.front().mtu_bytes, patient_trial});
}

Packet Connector::tell(Verdict verdict, std::string reason) {
  verdict_ = verdict;
  reason_ = std::move(reason);
  return std::move(Packet{}.put(verdict).put(reason_));
}

Clock::duration Connector::time_for_address_lookup() const {
  if (trials_.size() == 1) return longest_address_lookup;
  const PortSurvey& own_port = devices_.ports()[pairs_[trials_.front().pair].own];
  return share_prefix(own_port, peer_port()) ? likely_address_lookup : Clock::duration{};
}

std::optional<Packet> Connector::join() {
  const int error = link_.join(Packet{peer_offer_}, peer_port(), trials_.front().mtu_bytes);
  if (error == 0) return tell(Verdict::works);
  if (error == ETIMEDOUT && Clock::now() < deadline_) return std::nullopt;
  return tell(Verdict::fails, fmt::format("there is no path to {}: {}", peer_port().gid.text(),
                                          std::generic_category().message(error)));
}

std::optional<Packet> Connector::await_probes() {
  const bool late = Clock::now() >= deadline_;
  const CreditLink::Probes through = link_.probes_through();
  if (through == CreditLink::Probes::both) return tell(Verdict::works);
  if (!late && !link_.has_fault()) return std::nullopt;
  const std::string cause = link_.has_fault() ? link_.fault_text() : "no answer came";
  if (through == CreditLink::Probes::none)
    return tell(Verdict::fails, fmt::format("a first packet did not get through: {}", cause));
  return tell(Verdict::drops_long_packets,
              fmt::format("a packet of {} bytes did not get through: {}", trials_.front().mtu_bytes, cause));
}

bool Connector::take_verdict(Packet& note) {
  const auto theirs = note.get<Verdict>();
  if (verdict_ == Verdict::works && theirs == Verdict::works) return true;
  if (first_reason_.empty()) first_reason_ = verdict_ == Verdict::works ? note.get_text() : reason_;
  // An end whose long packet was lost has closed down, so the other may have had no answer at all.
  const bool try_shorter = verdict_ == Verdict::drops_long_packets || theirs == Verdict::drops_long_packets;
  link_.close();
  stage_ = Stage::offer;
  if (try_shorter && trials_.front().mtu_bytes > smallest_mtu_bytes) {
    trials_.front().mtu_bytes /= 2;
    return false;
  }
  trials_.pop_front();
  if (!trials_.empty()) return false;
  devices_.remember_no_path(peer_process_);
  throw Declined(first_reason_, Declined::Kind::broken);
}

}  // namespace tutti::runtime
