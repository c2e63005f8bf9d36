// The rendezvous at MASTER_ADDR. These run under isolated.sh.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "runtime/bootstrap/launcher.hpp"
#include "tests/support/processes.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;
using runtime::Descriptor;
using runtime::IpAddress;
using runtime::SocketAddress;

void join_and_run(int /*place*/) { run_calls(*join_job()); }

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
  const Variables misspelt = job_at("no-such-host.invalid", 2, {{"TUTTI_TIMEOUT", "0.3"}})[1];
  expect_words(run_each({misspelt}, join_and_run)[0], {"timed out", "does not resolve"});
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

TEST_CASE("workers meet though their agents have counted different restarts") {
  std::vector<Variables> job = job_at("127.0.0.1", 3, {{"TORCHELASTIC_RUN_ID", "training"}});
  for (int rank = 0; rank < 3; ++rank) job[rank]["TORCHELASTIC_RESTART_COUNT"] = std::to_string(rank);
  expect_silence(run_each(job, join_and_run));
}

void await_callers(int count) {
  const std::string test =
      fmt::format("[ $(ss -Htn state established '( sport = 29501 )' | wc -l) -ge {} ]", count);
  await([&] { return std::system(test.c_str()) == 0; });
}

TEST_CASE("a rank that is started anew takes the seat of its dead self") {
  const std::vector<Variables> job = job_at("127.0.0.1", 3);
  Process first(job[0], [] { join_and_run(0); });
  const auto come_and_die = [](int) {
    const runtime::Launch launch = runtime::find_launcher(runtime::Settings::from_environment());
    std::raise(SIGKILL);
  };
  CHECK(run_each({job[1]}, come_and_die)[0] == "signal 9\n");
  expect_silence(run_each({job[1], job[2]}, join_and_run));
  CHECK(first.finish() == "");
}

TEST_CASE("MASTER_ADDR may be localhost on the first host alone") {
  const Network network(4);
  // Side by side, since each waits for rank 0 to look outside.
  std::vector<Variables> jobs;
  for (const Variables& more : {Variables{{"LOCAL_WORLD_SIZE", "2"}}, Variables{}}) {
    const std::string outside = fmt::format("10.9.0.{}", jobs.empty() ? 1 : 3);
    for (int rank = 0; rank < 3; ++rank)
      jobs.push_back(job_at(rank < 2 ? "localhost" : outside, 3, more)[rank]);
  }
  const Outputs outputs = run_each(jobs, [&](int place) {
    network.enter(place / 3 * 2 + place % 3 / 2);
    join_and_run(place);
  });
  expect_silence({outputs.begin(), outputs.begin() + 3});
  for (int place = 3; place < 6; ++place)
    expect_words(outputs[place], {"rank 2 came from another host", "MASTER_ADDR=localhost"});
}

TEST_CASE("MASTER_ADDR may resolve late") {
  expect_silence(run_each(job_at("head", 3), [](int rank) {
    mount_files("");
    const std::jthread name_server([&] {
      std::this_thread::sleep_for(200ms * (3 - rank));
      std::ofstream("/etc/hosts") << "127.0.0.1 head\n";
    });
    join_and_run(rank);
  }));
}

TEST_CASE("a rank that waits for the others comes back after a reset") {
  const SharedMilestone was_reset;
  expect_silence(run_each(job_at("127.0.0.1", 3), [&](int rank) {
    if (rank == 2) was_reset->await();
    if (rank != 1) return join_and_run(rank);
    const runtime::Launch launch = runtime::find_launcher(runtime::Settings::from_environment());
    if (reset_tcp_connections() != 1) fmt::print("there was not one connection");
    was_reset->pass();
    Communicator group({rank, 3, launch.bootstrap.allgather});
    run_calls(group);
  }));
}

TEST_CASE("time for which the ranks are stopped does not count at the rendezvous") {
  const std::vector<Variables> job = job_at("127.0.0.1", 3, {{"TUTTI_TIMEOUT", "2"}});
  Process first(job[0], [] { join_job(); });
  Process second(job[1], [] { join_job(); });
  await_callers(1);
  suspend({first.id(), second.id()}, 2200ms);
  expect_silence(run_each({job[2]}, [](int) { join_job(); }));
  expect_silence({first.finish(), second.finish()});
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
