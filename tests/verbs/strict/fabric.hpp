// A software RDMA device that is as harsh as hardware may be, and harsher than Soft-RoCE.
//
// It frees send slots only when a completion is polled, reads sources late, places a write's bytes out of
// order, interleaves queue pairs by a seed, and poisons what verbs leaves undefined. Whatever hardware could
// punish, it records as a violation. It has no thread: work moves when either end posts or polls.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/transport/verbs/verbs.hpp"

namespace tutti::testing::strict {

struct Gid {
  ibv_gid_type type = IBV_GID_TYPE_IB;
  /// An IPv6 address, whose last two bytes become the port's number in the fabric. Empty for a gap.
  std::string address;
};

struct PortSpec {
  ibv_port_state state = IBV_PORT_ACTIVE;
  bool ethernet = false;
  bool needs_global_route = false;
  ibv_mtu mtu = IBV_MTU_4096;
  std::uint32_t max_message_bytes = 20'000;
  std::uint8_t speed = 1;  ///< As `active_speed`.
  std::vector<Gid> gids{{IBV_GID_TYPE_IB, "fe80::2:c903:0:0"}};
  std::vector<std::uint16_t> pkeys{0xffff};
  int network = 0;                      ///< Packets pass only between ports of one network.
  std::uint32_t longest_packet = 4096;  ///< The switch drops longer ones.
  /// If not, a request that can't arrive stays pending, as it does for long on hardware.
  bool reports_loss = true;
};

struct DeviceSpec {
  std::string name = "strict0";
  ibv_transport_type transport = IBV_TRANSPORT_IB;
  std::uint32_t inline_bytes = 48;
  int numa_node = -1;  ///< Nodes 0 and 1 are on one socket, 2 and 3 on the next.
  std::vector<PortSpec> ports{{}};
};

struct HostSpec {
  std::vector<DeviceSpec> devices{{}};
  std::optional<std::size_t> lock_limit = 8 << 20;
  std::size_t page_bytes = 4096;
  int slow_address_lookups = 0;  ///< So many moves to RTR time out.
};

/// What a host's process has done so far.
struct Record {
  std::uint64_t work_requests = 0;
  std::uint64_t inlined = 0;
  std::uint64_t signalled = 0;
  std::uint64_t post_calls = 0;
  std::uint64_t registrations = 0;
  std::uint64_t relaxed_registrations = 0;
  std::uint64_t posted_by_compiled_code = 0;  ///< Work requests from outside the test's own executable.
  std::uint64_t completion_queues = 0;
  std::uint64_t most_bytes_in_flight = 0;  ///< On one queue pair, while trips were counted.
  std::size_t most_pinned_bytes = 0;
  std::string device;  ///< Of the last queue pair that reached RTS,
  ibv_qp_attr path{};  ///< and all its attributes.
};

/// One process's libibverbs. Thread-safe.
class Host : public runtime::Verbs {
 public:
  virtual Record record() = 0;
  /// Collective among the fabric's hosts. They start `work` at once, on a network so slow that the CPUs' time
  /// does not count: a packet or an acknowledgement arrives one trip after it left, and a trip passes when
  /// all hosts are asleep or done. Returns the trips that the slowest has taken.
  virtual std::uint64_t count_trips(int hosts, const std::function<void()>& work) = 0;
  /// How much of this memory a peer with the right key could write to now.
  virtual std::size_t exposed_bytes(std::span<const std::byte> memory) = 0;

  /// Must precede the replacement of these pages. Regions that hold them keep the old ones, silently.
  virtual void unmap(std::span<const std::byte> memory) = 0;
  /// Reports an asynchronous event for each object of its kind. The device then does no more work.
  virtual void raise(ibv_event_type event) = 0;
  /// Takes so many more work requests, then refuses one.
  virtual void refuse_request_after(std::uint64_t accepted) = 0;
  /// Takes so many more work requests, then loses one. It is sent again only when another follows it, as
  /// hardware does for several seconds.
  virtual void lose_request_after(std::uint64_t accepted) = 0;
  /// From now on no packet reaches or leaves this host.
  virtual void unplug() = 0;
};

struct World;

class Fabric {
 public:
  explicit Fabric(std::uint32_t seed);

  std::shared_ptr<Host> add_host(const HostSpec& spec);
  /// The broken rules, and every object that has not been released.
  [[nodiscard]] std::vector<std::string> violations() const;

 private:
  std::shared_ptr<World> world_;
};

}  // namespace tutti::testing::strict
