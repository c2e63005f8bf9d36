// What the groups of a process share of the fabric: the provider, the room for tasks, and the way to link up.
//
// A rank asks for a link over the control connection. The peer's control thread opens the other end, even for
// a group that its application has not made yet, and answers with its port's name. So a first call can be
// posted at once, however late the peer comes to it.
#pragma once

#include <atomic>

#include "runtime/control/contact.hpp"
#include "runtime/control/wire.hpp"
#include "runtime/offload/station.hpp"

namespace tutti::runtime::offload {

/// Thread-safe.
class Fabric {
 public:
  /// Throws if there is no provider that can run task lists.
  explicit Fabric(const Settings& settings);

  /// What the provider has shown that it can defer, within the settings' limits.
  [[nodiscard]] const Abilities& abilities() const { return abilities_; }

  /// Opens it, unless a peer has had it opened.
  std::shared_ptr<Station> station(std::uint64_t group, const Contact& self);
  void forget_station(std::uint64_t group);

  /// For the peer's `respond`. The station must have a link to the peer.
  static Packet link_request(Station& station, const Contact& peer);
  /// A `Control::Responder`.
  std::optional<Packet> respond(std::uint64_t peer, std::uint64_t group, Packet message);

  /// False if other calls hold too many.
  bool reserve_tasks(std::uint64_t count);
  void release_tasks(std::uint64_t count) { posted_tasks_ -= count; }

 private:
  // These two need the mutex.
  const std::shared_ptr<Station>& station_at(std::uint64_t group, const IpAddress& host);
  Packet answer(std::uint64_t peer, std::uint64_t group, const std::string& name, const IpAddress& host);

  std::unique_ptr<Provider> provider_;
  Abilities abilities_;
  std::atomic<std::uint64_t> posted_tasks_{0};
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Station>> stations_;
};

}  // namespace tutti::runtime::offload
