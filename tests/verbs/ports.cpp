// Hosts with several ports: which one each rank takes, and how two ranks find a pair that can talk.
#include <doctest/doctest.h>

#include "runtime/transport/verbs/port_choice.hpp"
#include "tests/support/calls.hpp"
#include "tests/verbs/strict/job.hpp"

using namespace tutti;
using namespace tutti::testing;
using namespace tutti::testing::strict;
using runtime::Settings;

namespace {

using Devices = std::vector<DeviceSpec>;

/// The device that each rank of one host prefers, as a letter for each, given the ranks' NUMA nodes.
std::string choices(const Devices& devices, const std::vector<int>& nodes) {
  Fabric fabric(1);
  const std::shared_ptr<Host> host = fabric.add_host({.devices = devices});
  const std::vector<runtime::PortSurvey> ports = runtime::survey_ports(Settings{}.verbs, host);
  std::string letters;
  for (std::size_t rank = 0; rank < nodes.size(); ++rank)
    letters += in_order_of_preference(ports, nodes[rank], std::span{nodes}.first(rank), *host).front().device;
  return letters;
}

/// The device of each rank's last link, after an all-to-all.
std::string devices_used(int size, const std::function<Devices(int rank)>& devices_of) {
  std::string letters(size, '?');
  const auto customize = [&](int rank, HostSpec& host, Settings&) { host.devices = devices_of(rank); };
  expect_success({.size = size, .customize = customize}, [&](Communicator& group, Host& host) {
    TestCall(group, schedule("alltoall/direct"), {.count = 20'000, .stable = true}).run();
    letters[group.rank()] = host.record().device.at(0);
  });
  return letters;
}

DeviceSpec on_network(const char* name, int network, bool reports_loss = true) {
  return {.name = name, .ports = {{.network = network, .reports_loss = reports_loss}}};
}

}  // namespace

TEST_CASE("a rank takes the nearest port, and ranks with the same nearest ports take them in turn") {
  const Devices two_a_socket{{.name = "A", .numa_node = 0},
                             {.name = "B", .numa_node = 0},
                             {.name = "C", .numa_node = 2},
                             {.name = "D", .numa_node = 2}};
  CHECK(choices(two_a_socket, {0, 0, 0, 0, 2, 2, 2, 2}) == "ABABCDCD");
  CHECK(choices(two_a_socket, {0, 2, 0, 2, 0, 2, 0, 2}) == "ACBDACBD");
  // Nodes 1 and 3 have no port of their own, and share those of their socket.
  CHECK(choices(two_a_socket, {0, 1, 2, 3}) == "ABCD");
  CHECK(choices(two_a_socket, {-1, -1, -1, -1, -1}) == "ABCDA");
  CHECK(choices({{.name = "A", .numa_node = 0}, {.name = "B", .numa_node = 1}}, {1, 1, 0, 2, 2}) == "BBAAB");
}

TEST_CASE("a port that is much slower is not taken for being near") {
  const auto near_at = [](std::uint8_t speed) {
    return Devices{{.name = "F", .numa_node = 2, .ports = {{.speed = 64}}},
                   {.name = "N", .numa_node = 0, .ports = {{.speed = speed}}}};
  };
  CHECK(choices(near_at(32), {0}) == "N");
  CHECK(choices(near_at(4), {0}) == "F");
}

TEST_CASE("the ranks of a host spread over its ports") {
  CHECK(devices_used(4, [](int) { return Devices{{.name = "A"}, {.name = "B"}}; }) == "ABAB");
}

TEST_CASE("ranks whose ports can't reach each other find a pair that can") {
  for (const bool reports_loss : {true, false}) {
    const std::string rails = devices_used(
        2, [&](int) { return Devices{on_network("A", 1, reports_loss), on_network("B", 2, reports_loss)}; });
    CHECK(rails[0] == rails[1]);
  }
  // Each end must leave its best port, and the names tell nothing.
  const auto crossed = [](int rank) {
    return rank == 0 ? Devices{on_network("A", 1), on_network("B", 2), on_network("C", 9)}
                     : Devices{on_network("A", 9), on_network("B", 3), on_network("C", 4)};
  };
  CHECK(devices_used(2, crossed) == "CA");
}

TEST_CASE("a later group starts with the pair of ports that worked") {
  const auto rails = [](int, HostSpec& host, Settings&) {
    host.devices = {on_network("A", 1), on_network("B", 2)};
  };
  expect_success({.customize = rails}, [](Communicator& group, Host& host) {
    const auto registrations_for_a_link = [&](Communicator& communicator) {
      const std::uint64_t before = host.record().registrations;
      communicator.barrier();
      return host.record().registrations - before;
    };
    CHECK(registrations_for_a_link(group) == 2);
    Communicator reversed = group.split(0, -group.rank()).value();
    CHECK(registrations_for_a_link(reversed) == 1);
  });
}

TEST_CASE("XDR is faster than NDR, where rdma-core can tell them apart") {
  struct Attributes {
    std::uint8_t active_width = 2;
    std::uint8_t active_speed = 128;
    std::uint32_t active_speed_ex = 0;
  };
  CHECK(runtime::gigabits_of(Attributes{}) == 400);
  CHECK(runtime::gigabits_of(Attributes{.active_speed_ex = 256}) == 800);
}
