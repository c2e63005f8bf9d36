// A station: one group's port on the fabric, and its links. Each group has its own, so that a group which has
// failed can close it, and be sure that nothing touches the callers' buffers any more.
#pragma once

#include <map>
#include <mutex>

#include "runtime/offload/provider.hpp"

namespace tutti::runtime::offload {

/// The group's threads and the control thread both use it, under `mutex`.
struct Station {
  /// A counter, and its value once all the calls that have been posted are done.
  struct Tally {
    Counter counter{};
    std::uint64_t end = 0;
  };

  struct Link {
    Tally turn;
    Tally arrivals;
    /// Known only once the peer has this link too, and so can take grants.
    std::optional<Address> address;
    bool has_asked = false;
    std::optional<Error> failure;  ///< Why the peer can't have this link.
  };

  Station(Provider& provider, std::uint64_t group_id, const IpAddress& host);

  /// Peers are named by their contact's id. A new link has its counters, and takes the peer's grants.
  Link& link_to(std::uint64_t peer);
  /// Where `sender` writes its grants, at any of its peers.
  [[nodiscard]] std::uint64_t grant_key(std::uint64_t sender) const;

  std::mutex mutex;
  std::uint64_t group;
  std::unique_ptr<Port> port;
  Address own_address;
  Tally progress;
  std::map<std::uint64_t, Link> links;
};

}  // namespace tutti::runtime::offload
