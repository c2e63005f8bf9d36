// Choosing a port, addressing the peer, and what happens when two ports can't talk.
#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdio>

#include "tests/support/calls.hpp"
#include "tests/verbs/strict/job.hpp"

using namespace tutti;
using namespace tutti::testing;
using namespace tutti::testing::strict;
using runtime::Settings;

namespace {

using Names = std::map<std::string, std::string>;

const Gid v1_link_local{IBV_GID_TYPE_ROCE_V1, "fe80::1:0"};
const Gid v2_link_local{IBV_GID_TYPE_ROCE_V2, "fe80::1:0"};
const Gid v1_ipv4{IBV_GID_TYPE_ROCE_V1, "::ffff:192.0.2.0"};
const Gid v2_ipv4{IBV_GID_TYPE_ROCE_V2, "::ffff:192.0.2.0"};
const Gid v2_ipv6{IBV_GID_TYPE_ROCE_V2, "2001:db8::1:0"};
const Gid gap{};

PortSpec roce(std::vector<Gid> gids) { return {.ethernet = true, .gids = std::move(gids)}; }

Cluster two_hosts(const PortSpec& first, const PortSpec& second, const Names& settings = {}) {
  return {.settings = settings, .customize = [=](int rank, HostSpec& host, Settings&) {
            host.devices[0].ports = {rank == 0 ? first : second};
          }};
}

void call_once(Communicator& group, Host& /*host*/) {
  TestCall(group, schedule("allreduce/ring"), {.count = 5000}).run();
}

/// What rank 0's host saw of a call that succeeds.
Record record_of(const Cluster& cluster) {
  Record record;
  expect_success(cluster, [&](Communicator& group, Host& host) {
    call_once(group, host);
    if (group.rank() == 0) record = host.record();
  });
  return record;
}

void expect_refusal(const Cluster& cluster, const char* reason) {
  for (const std::string& error : run_ranks(cluster, call_once))
    CHECK_MESSAGE(error.find(reason) != std::string::npos, error);
}

std::string standard_error_of(const std::function<void()>& work) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file{std::tmpfile(), std::fclose};
  const runtime::Descriptor saved{dup(STDERR_FILENO)};
  dup2(fileno(file.get()), STDERR_FILENO);
  work();
  dup2(saved.get(), STDERR_FILENO);
  std::string text(4096, '\0');
  REQUIRE(std::fseek(file.get(), 0, SEEK_SET) == 0);
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  return text;
}

}  // namespace

TEST_CASE("InfiniBand uses a global route only where it must") {
  const Record plain = record_of({});
  CHECK(plain.path.ah_attr.is_global == 0);
  CHECK(record_of(two_hosts({}, {.needs_global_route = true})).path.ah_attr.is_global == 1);
  CHECK(record_of(two_hosts({}, {.gids = {{IBV_GID_TYPE_IB, "fec0::2:0"}}})).path.ah_attr.is_global == 1);
}

TEST_CASE("a device sends a lost packet again for half a minute, but not for ever") {
  const ibv_qp_attr path = record_of({}).path;
  CHECK(4.096e-6 * (1 << path.timeout) * (path.retry_cnt + 1) > 30);
  CHECK(path.retry_cnt <= 6);
}

TEST_CASE("RoCE takes the most routable GID, wherever each host has it") {
  const auto index = [](const std::vector<Gid>& mine, const std::vector<Gid>& theirs,
                        const Names& settings = {}) {
    return int{record_of(two_hosts(roce(mine), roce(theirs), settings)).path.ah_attr.grh.sgid_index};
  };
  CHECK(index({v1_link_local, v2_link_local, gap, v2_ipv6, v1_ipv4, v2_ipv4}, {v2_ipv4}) == 5);
  CHECK(index({v1_link_local, v2_link_local, gap, v2_ipv6}, {gap, v2_ipv6}) == 3);
  CHECK(index({v1_link_local, v2_link_local}, {v2_link_local}) == 1);
  CHECK(index({gap, v1_link_local}, {v1_link_local}) == 1);
  CHECK(index({v2_ipv4, v1_ipv4}, {v2_ipv4, v1_ipv4}, {{"TUTTI_VERBS_GID_INDEX", "1"}}) == 1);
}

TEST_CASE("a partition is found by its key, and a full member's entry wins") {
  const PortSpec mine{.pkeys = {0x7fff, 0, 0x0012, 0xffff, 0x8012}};
  CHECK(record_of(two_hosts(mine, {.pkeys = {0x7fff}})).path.pkey_index == 3);
  CHECK(record_of(two_hosts(mine, {.pkeys = {0xffff, 0x0012}}, {{"TUTTI_VERBS_PKEY", "0x12"}}))
            .path.pkey_index == 4);
}

TEST_CASE("the path has the smaller MTU, and what the settings say") {
  CHECK(record_of(two_hosts({}, {.mtu = IBV_MTU_1024})).path.path_mtu == IBV_MTU_1024);
  const ibv_qp_attr path = record_of(two_hosts(roce({v2_ipv4}), roce({v2_ipv4}),
                                               {{"TUTTI_VERBS_MTU", "512"},
                                                {"TUTTI_VERBS_SERVICE_LEVEL", "3"},
                                                {"TUTTI_VERBS_TRAFFIC_CLASS", "106"},
                                                {"TUTTI_VERBS_ACK_TIMEOUT", "20"},
                                                {"TUTTI_VERBS_RETRY", "2"},
                                                {"TUTTI_VERBS_RNR_RETRY", "0"}}))
                               .path;
  CHECK(path.path_mtu == IBV_MTU_512);
  CHECK(path.ah_attr.sl == 3);
  CHECK(path.ah_attr.grh.traffic_class == 106);
  CHECK(path.timeout == 20);
  CHECK(path.retry_cnt == 2);
  CHECK(path.rnr_retry == 0);
}

TEST_CASE("the fastest active port is taken, unless the settings name another") {
  Cluster cluster{.customize = [](int, HostSpec& host, Settings&) {
    host.devices = {
        {.name = "warp", .transport = IBV_TRANSPORT_IWARP, .ports = {{.speed = 64}}},
        {.name = "slow"},
        {.name = "fast", .ports = {{.state = IBV_PORT_DOWN, .speed = 64}, {.speed = 2}, {.speed = 32}}}};
  }};
  const Record best = record_of(cluster);
  CHECK(best.device == "fast");
  CHECK(best.path.port_num == 3);
  cluster.settings = {{"TUTTI_VERBS_PORT", "2"}};
  CHECK(record_of(cluster).path.port_num == 2);
  cluster.settings = {{"TUTTI_VERBS_DEVICE", "slow"}};
  CHECK(record_of(cluster).device == "slow");
}

TEST_CASE("a slow answer to the search for the peer's address is waited for") {
  Cluster cluster = two_hosts({}, {}, {{"TUTTI_TRANSPORT", "verbs,tcp"}});
  cluster.customize = [](int rank, HostSpec& host, Settings&) { host.slow_address_lookups = 3 * rank; };
  expect_success(cluster, [](Communicator& group, Host& host) {
    call_once(group, host);
    CHECK(Internals::transports(group).at(1 - group.rank()) == runtime::Transport::verbs);
  });
}

TEST_CASE("a switch with a smaller MTU than the ports is found at set-up") {
  for (const bool reports_loss : {true, false}) {
    const PortSpec port{.longest_packet = 2048, .reports_loss = reports_loss};
    const std::string log =
        standard_error_of([&] { CHECK(record_of(two_hosts(port, port)).path.path_mtu == IBV_MTU_2048); });
    CHECK_MESSAGE(log.find("set TUTTI_VERBS_MTU=2048") != std::string::npos, log);
  }
}

TEST_CASE("a lost probe is not taken for a smaller MTU") {
  for (std::uint64_t probe = 0; probe < 3; ++probe) {
    expect_success({}, [&](Communicator& group, Host& host) {
      CHECK(host.record().work_requests == 0);
      host.lose_request_after(probe);
      call_once(group, host);
      CHECK(host.record().path.path_mtu == IBV_MTU_4096);
    });
  }
}

TEST_CASE("the inline limit is discovered") {
  for (const std::uint32_t limit : {0, 48, 96, 101}) {
    const Cluster cluster{
        .customize = [&](int, HostSpec& host, Settings&) { host.devices[0].inline_bytes = limit; }};
    expect_success(cluster, [&](Communicator& group, Host& host) {
      // With its stamp, each message is 48, 96 or 104 bytes long.
      for (const std::uint64_t count : {10, 22, 24})
        TestCall(group, schedule("bcast/binomial"), {.count = count}).run();
      if (group.rank() == 0) CHECK(host.record().inlined == limit / 48);
    });
  }
}

TEST_CASE("a device that can't be used is refused with the reason") {
  const auto of_kind = [](ibv_transport_type kind) {
    return Cluster{.customize = [=](int, HostSpec& host, Settings&) { host.devices[0].transport = kind; }};
  };
  expect_refusal(of_kind(IBV_TRANSPORT_IWARP), "it is an iWARP device");
  expect_refusal(of_kind(IBV_TRANSPORT_UNSPECIFIED), "EFA have no reliable connections");
  expect_refusal(two_hosts({}, {.state = IBV_PORT_INIT}), "strict0 port 1: it is not active");
  expect_refusal(two_hosts(roce({v2_ipv4}), roce({gap})), "it has no GID");
  expect_refusal(two_hosts(roce({v2_ipv4}), roce({v2_ipv6})), "one end has a GID for RoCE v2");
  expect_refusal(two_hosts(roce({v2_ipv4}), {}), "InfiniBand");
  expect_refusal(two_hosts({.pkeys = {0x7fff}}, {.pkeys = {0x7fff}}),
                 "partition keys 0x7fff and 0x7fff can't talk");
  expect_refusal(two_hosts({}, {.max_message_bytes = 256}), "lower TUTTI_VERBS_SLOT_BYTES");
  expect_refusal(two_hosts({}, {.network = 1}), "a first packet did not get through");
}

TEST_CASE("a setting that names what is not there is an error, though TCP would work") {
  for (const auto& [name, value] : Names{{"TUTTI_VERBS_DEVICE", "mlx5_9"},
                                         {"TUTTI_VERBS_PORT", "2"},
                                         {"TUTTI_VERBS_GID_INDEX", "7"},
                                         {"TUTTI_VERBS_PKEY", "0x12"}})
    expect_refusal({.settings = {{"TUTTI_TRANSPORT", "verbs,tcp"}, {name, value}}}, (name + " is ").c_str());
}

TEST_CASE("ports with no path between them fall back to TCP, with a warning") {
  const std::string log = standard_error_of([] {
    expect_success(two_hosts({}, {.network = 1}, {{"TUTTI_TRANSPORT", "verbs,tcp"}}),
                   [](Communicator& group, Host& host) {
                     call_once(group, host);
                     CHECK(Internals::transports(group).at(1 - group.rank()) == runtime::Transport::tcp);
                     CHECK(host.pinned_bytes() == 0);
                     // A later group does not search again.
                     const std::uint64_t registrations = host.record().registrations;
                     group.duplicate().barrier();
                     CHECK(host.record().registrations == registrations);
                   });
  });
  CHECK_MESSAGE(log.find("warning: rank 0 reaches rank 1 over tcp; verbs: ") != std::string::npos, log);
  CHECK_MESSAGE(log.find("a first packet did not get through") != std::string::npos, log);
}
