// Jobs that span hosts. These run under isolated.sh.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "runtime/topology/place.hpp"
#include "tests/support/processes.hpp"

namespace tutti::testing {
namespace {

/// Each rank's host, and the transport to each other rank.
void print_links(Communicator& group) {
  run_calls(group);
  fmt::print("{}", fmt::join(Internals::members(group).hosts(), ""));
  for (const auto& [peer, transport] : Internals::transports(group))
    fmt::print(" {}", runtime::name_of(transport));
}

void expect_links(const Outputs& outputs, const std::vector<int>& hosts) {
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    std::string expected = fmt::format("{}", fmt::join(hosts, ""));
    for (std::size_t peer = 0; peer < hosts.size(); ++peer) {
      if (peer != rank) expected += hosts[peer] == hosts[rank] ? " shm" : " tcp";
    }
    CHECK(outputs[rank] == expected);
  }
}

const Variables no_verbs{{"TUTTI_TRANSPORT", "shm,tcp"}};

TEST_SUITE_BEGIN("hosts");

TEST_CASE("ranks placed unevenly on hosts that share a name which does not resolve") {
  shell("hostname no-such-host.invalid");
  const Network network(3);
  for (const std::vector<int>& hosts : {std::vector{0, 1, 1, 0}, {0, 0, 1}, {0, 1, 2, 1, 1}}) {
    const auto body = [&](int rank) {
      network.enter(hosts[rank]);
      print_links(*join_job());
    };
    const int size = static_cast<int>(hosts.size());
    expect_links(run_each(job_at("10.9.0.1", size, no_verbs), body), hosts);
    expect_links(run_each(job_at("fd09::1", size, no_verbs), body), hosts);
    // With no rendezvous to show the way, as under PMIx.
    expect_links(run_local(size, no_verbs, body), hosts);
  }
}

TEST_CASE("an interface that leads nowhere is passed over") {
  const Network network(2);
  const auto prepare = [&](int host) {
    network.enter(host);
    shell("ip link add dead0 up type veth peer name dead1 && ip address add 10.1.0.1/24 dev dead0");
    // Added again, eth0's addresses come last.
    shell("ip link add name late up type bridge && ip address flush eth0 && ip link set eth0 master late");
    shell(fmt::format("ip address add 10.9.0.{}/24 dev late", host + 1));
  };
  expect_silence(run_each({{}, {}}, prepare));
  const auto body = [&](int rank) {
    network.enter(rank);
    print_links(*join_job());
  };
  expect_links(run_local(2, no_verbs, body), {0, 1});
  expect_links(run_each(job_at("10.9.0.1", 2, no_verbs), body), {0, 1});
  // Only the first link tries the dead address, which would hold each of these up for 3 s or more.
  expect_silence(run_local(2, no_verbs, [&](int rank) {
    network.enter(rank);
    const auto world = join_job();
    for (int link = 0; link < 100; ++link) world->duplicate().barrier();
  }));
  for (const std::string& output : run_local(2, {{"TUTTI_INTERFACE", "dead0"}}, body))
    expect_words(output, {"can't be reached", "10.1.0.1"});
  for (const std::string& output : run_local(2, {{"TUTTI_INTERFACE", "ib7"}}, body))
    expect_words(output, {"TUTTI_INTERFACE is 'ib7'", "late (10.9.0."});
}

TEST_CASE("MASTER_ADDR may be a name that its own host maps to loopback") {
  const Network network(2);
  const std::vector<int> hosts{0, 0, 1};
  const auto body = [&](int rank) {
    network.enter(hosts[rank]);
    mount_files(hosts[rank] == 0 ? "127.0.1.1 head" : "10.9.0.1 head");
    print_links(*join_job());
  };
  expect_links(run_each(job_at("head", 3, no_verbs), body), hosts);
}

TEST_CASE("a local job listens on no outside address") {
  const Network network(1);
  const auto body = [&](int rank) {
    network.enter(0);
    const auto group = join_job();
    run_calls(*group);
    if (rank == 0) print_listeners();
    run_calls(*group);
  };
  CHECK(run_local(3, {}, body)[0] == "");
  CHECK(run_local(3, {{"TUTTI_TRANSPORT", "tcp"}}, body)[0] == "127.0.0.1\n");
  CHECK(run_each(job_at("127.0.0.1", 3), body)[0] == "");
}

TEST_CASE("a tiny /dev/shm is enough, and SIGKILL leaves nothing behind") {
  const auto job = [] {
    mount_files("");
    const auto outputs = run_local(3, {}, [](int) {
      const auto group = join_job();
      run_calls(*group);
      if (group->rank() == 0) std::raise(SIGKILL);
      run_calls(*group);
    });
    fmt::print("{}", outputs[1].find("died") == std::string::npos ? outputs[1] : "died\n");
    shell("ls -A /dev/shm; ss -Hlxtn");
  };
  CHECK(Process({}, job).finish() == "died\n");
}

TEST_CASE("a rank killed on another host is named by every survivor") {
  const Network network(3);
  const std::vector<int> hosts{0, 0, 1, 2, 2};
  for (const int victim : {0, 2}) {
    const auto outputs = run_each(job_at("10.9.0.1", 5, no_verbs), [&](int rank) {
      network.enter(hosts[rank]);
      const auto group = join_job();
      TestCall call(*group, schedule("allreduce/ring"), {.count = 500000});
      call.run();
      call.start();
      if (rank == victim) std::raise(SIGKILL);
      call.finish();
      for (;;) call.run();
    });
    for (int rank = 0; rank < 5; ++rank)
      expect_words(outputs[rank], {rank == victim ? "signal 9" : fmt::format("error: rank {} (pid", victim)});
  }
}

TEST_CASE("ranks that a cgroup gives less than a CPU each are crowded") {
  for (const char* quota : {"150000", "-1"}) {
    const auto job = [&] {
      mount_files("");
      // Both versions of cgroups, since the kernel's says which one counts.
      shell(
          fmt::format("mount -t tmpfs quota /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu && echo {0} "
                      "100000 >cpu.max &&"
                      " echo {0} >cpu/cpu.cfs_quota_us && echo 100000 >cpu/cpu.cfs_period_us",
                      quota));
      fmt::print("{}",
                 run_local(2, {}, [](int) { fmt::print("{}", Internals::members(*join_job()).crowded); })[0]);
    };
    const bool is_crowded = quota[0] != '-' || runtime::own_cpus().count() < 2;
    CHECK(Process({}, job).finish() == fmt::format("{}", is_crowded));
  }
}

TEST_CASE("a cut link gives an error by the deadline") {
  const Network network(2);
  const SharedMilestone steps;
  std::vector<Variables> job = job_at("10.9.0.1", 2, {{"TUTTI_TRANSPORT", "tcp"}, {"TUTTI_TIMEOUT", "3"}});
  const auto outputs = run_each(job, [&](int rank) {
    network.enter(rank);
    const auto group = join_job();
    TestCall call(*group, schedule("allreduce/ring"), {.count = 1000});
    call.run();
    steps->meet(2);
    if (rank == 0) network.cut(1);
    steps->meet(4);
    call.run();
  });
  expect_words(outputs[0], {"timed out", "at allreduce/ring:", "from rank 1 over tcp", "has not answered"});
  expect_words(outputs[1], {"timed out", "at allreduce/ring:", "from rank 0 over tcp", "has not answered"});
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
