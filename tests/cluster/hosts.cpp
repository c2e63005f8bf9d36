// Jobs that span hosts, and the rendezvous at MASTER_ADDR. These run under isolated.sh.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "runtime/bootstrap/launcher.hpp"
#include "tests/cluster/processes.hpp"

namespace tutti::testing {
namespace {

using runtime::Descriptor;
using runtime::IpAddress;
using runtime::SocketAddress;

using Outputs = std::vector<std::string>;

/// A process for each set of variables. `body` gets its place in the list.
Outputs run_each(const std::vector<Variables>& variables, const std::function<void(int)>& body) {
  std::list<Process> processes;
  for (int i = 0; i < std::ssize(variables); ++i) processes.emplace_back(variables[i], [&] { body(i); });
  Outputs outputs;
  for (Process& process : processes) outputs.push_back(process.finish());
  return outputs;
}

std::vector<Variables> job_at(const std::string& master, int size, const Variables& more = {}) {
  std::vector<Variables> job(size, more);
  for (int rank = 0; rank < size; ++rank) job[rank].merge(rendezvous_variables(rank, size, master));
  return job;
}

void expect_silence(const Outputs& outputs) {
  for (const std::string& output : outputs) CHECK(output == "");
}

void join_and_run(int /*place*/) { run_calls(*join_job()); }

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

/// Gives this process a mount namespace with a /dev/shm of one page, and these lines as /etc/hosts.
void mount_files(const std::string& hosts) {
  if (unshare(CLONE_NEWNS) != 0) throw runtime::system_failure("can't make a mount namespace", errno);
  shell(
      fmt::format("mount -t tmpfs -o size=4k tiny /dev/shm && echo '{}' >/dev/shm/hosts &&"
                  " mount --bind /dev/shm/hosts /etc/hosts && rm /dev/shm/hosts",
                  hosts));
}

void print_listeners() { shell("ss -Hltn | awk '{sub(/:[0-9]+$/, \"\", $4); print $4}' | sort -u"); }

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
TEST_SUITE_BEGIN("rendezvous");

Descriptor hold_port(std::uint16_t port) {
  SocketAddress address = SocketAddress::of(IpAddress::loopback(), port);
  return runtime::listen_on(address);
}

Descriptor dial_when_open(std::uint16_t port) {
  const SocketAddress address = SocketAddress::of(IpAddress::loopback(), port);
  Descriptor line;
  await([&] {
    line = Descriptor{socket(AF_INET, SOCK_STREAM, 0)};
    return connect(line.get(), address.get(), address.length) == 0;
  });
  return line;
}

TEST_CASE("ranks meet though MASTER_PORT and its neighbour are taken, and meet again") {
  const Descriptor store = hold_port(29500);
  const Descriptor neighbour = hold_port(29501);
  expect_silence(run_each(job_at("localhost", 4), [](int) {
    const auto first = join_job();
    for (int again = 0; again < 5; ++again) join_job();
    run_calls(*join_job());
    run_calls(*first);
  }));
  CHECK(!runtime::accept_on(store));
  while (const Descriptor caller = runtime::accept_on(neighbour)) {
    char byte = 0;
    CHECK(recv(caller.get(), &byte, 1, 0) == 0);
  }
}

TEST_CASE("two jobs whose ports overlap keep apart") {
  std::vector<Variables> jobs = job_at("127.0.0.1", 2);
  for (const Variables& other : job_at("127.0.0.1", 3, {{"MASTER_PORT", "29501"}})) jobs.push_back(other);
  const Descriptor store = hold_port(29501);
  CHECK(run_each(jobs, [](int) { fmt::print("{}", join_job()->size()); }) ==
        Outputs{"2", "2", "3", "3", "3"});
}

TEST_CASE("the port can be set, and the last one works too") {
  expect_silence(run_each(job_at("127.0.0.1", 2, {{"MASTER_PORT", "65535"}}), join_and_run));
  const std::vector<Variables> job = job_at("127.0.0.1", 2, {{"TUTTI_RENDEZVOUS_PORT", "4000"}});
  expect_silence(run_each(job, join_and_run));
  const Descriptor taken = hold_port(4000);
  expect_words(run_each({job[0]}, join_and_run)[0], {"no free port at 127.0.0.1 port 4000"});
}

TEST_CASE("strays and a wrong secret harm nothing, and only loopback listens") {
  const std::vector<Variables> job = job_at("127.0.0.1", 2, {{"TUTTI_SECRET", "sesame"}});
  Process first(job[0], [] { join_and_run(0); });
  std::vector<Descriptor> strays;
  for (int i = 0; i < 200; ++i) {
    const std::string bytes[] = {"", "GET / HTTP/1.0\r\n\r\n", std::string("\4\0\0\0\xff\xff\xff\xff", 8),
                                 "\1"};
    send(strays.emplace_back(dial_when_open(29501)).get(), bytes[i % 4].data(), bytes[i % 4].size(),
         MSG_NOSIGNAL);
  }
  CHECK(Process({}, print_listeners).finish() == "127.0.0.1\n");
  for (const char* secret : {"barley", ""}) {
    const Variables intruder = job_at("127.0.0.1", 2, {{"TUTTI_SECRET", secret}})[1];
    expect_words(run_each({intruder}, join_and_run)[0], {"different values of TUTTI_SECRET"});
  }
  expect_silence(run_each({job[1]}, join_and_run));
  CHECK(first.finish() == "");
}

TEST_CASE("missing, doubled and disagreeing ranks give errors") {
  const std::vector<Variables> hasty =
      job_at("127.0.0.1", 4, {{"TUTTI_TIMEOUT", "1"}, {"TUTTI_STALL_WARNING", "0.01"}});
  const std::vector<Variables> job = job_at("127.0.0.1", 3);
  expect_words(run_each({hasty[0]}, join_and_run)[0],
               {"warning: still waiting", "timed out", "ranks 1, 2, 3 did not come"});
  expect_words(run_each({hasty[2]}, join_and_run)[0],
               {"timed out", "rank 2 did not find rank 0 at 127.0.0.1 ports 29501 to 29508"});
  for (const std::string& output : run_each({job[0], job[1], job[1]}, join_and_run))
    expect_words(output, {"two processes have RANK=1"});
  for (const std::string& output : run_each({job[0], job[0]}, join_and_run))
    expect_words(output, {"two processes have RANK=0"});
  for (const std::string& output : run_each({job[0], job[1], job_at("127.0.0.1", 4)[2]}, join_and_run))
    expect_words(output, {"WORLD_SIZE: rank 0 has 3, and rank 2 has 4"});
  expect_words(run_each({job_at("no-such-host.invalid", 2)[1]}, join_and_run)[0], {"does not resolve"});
}

TEST_CASE("a rank killed between the rendezvous and the exchange is named") {
  for (const int victim : {0, 2}) {
    const auto outputs = run_each(job_at("127.0.0.1", 3), [&](int rank) {
      if (rank != victim) return join_and_run(rank);
      const runtime::Launch launch = runtime::find_launcher(runtime::Settings::from_environment());
      std::raise(SIGKILL);
    });
    for (const int rank : {1, 2 - victim})
      expect_words(outputs[rank], {fmt::format("rank {} ", victim), "set-up"});
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
