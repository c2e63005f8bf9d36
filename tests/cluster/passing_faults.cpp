// Faults that pass: full queues, reset connections, and moments without descriptors. These run under
// isolated.sh.
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support/processes.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;

TEST_SUITE_BEGIN("passing_faults");

/// Stops this whole process, its control thread too, for a while.
void stop_self(std::chrono::milliseconds time) {
  Process({}, [&] { suspend({getppid()}, time); }).finish();
}

/// The setting belongs to the network namespace, and so to this host alone.
void shorten_listen_queues(const Network& network, int host) {
  network.enter(host);
  if (!(std::ofstream("/proc/sys/net/core/somaxconn") << "8" << std::flush))
    throw std::runtime_error("somaxconn can't be set");
}

TEST_CASE("a full listen queue is tried again") {
  constexpr int ranks = 32;
  const Network network(2);
  const auto gather_at_a_stopped_rank = [&](int rank, int host, const SharedMilestone& joined) {
    shorten_listen_queues(network, host);
    const auto group = join_job();
    TestCall gather(*group, schedule("gather/flat"), {});
    joined->meet(ranks);
    rank == 0 ? stop_self(300ms) : std::this_thread::sleep_for(50ms);
    gather.run();
    group->barrier();
  };
  for (const char* transport : {"shm", "tcp"}) {
    const SharedMilestone joined;
    expect_silence(run_local(ranks, {{"TUTTI_TRANSPORT", transport}},
                             [&](int rank) { gather_at_a_stopped_rank(rank, 0, joined); }));
  }
  const SharedMilestone joined;
  expect_silence(run_each(job_at("10.9.0.1", ranks),
                          [&](int rank) { gather_at_a_stopped_rank(rank, rank == 0 ? 0 : 1, joined); }));
}

bool is_kept_alive(int socket) {
  int is_on = 0;
  socklen_t length = sizeof is_on;
  return getsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &is_on, &length) == 0 && is_on != 0;
}

TEST_CASE("a control connection is kept alive, is dialed again after a reset, and still tells of a death") {
  const Network network(3);
  const SharedMilestone steps;
  const Outputs outputs = run_each(job_at("10.9.0.1", 3, {{"TUTTI_TRANSPORT", "tcp"}}), [&](int rank) {
    network.enter(rank);
    const auto world = join_job();
    for (int round = 0; round < 6; ++round) {
      TestCall(*std::make_unique<Communicator>(world->duplicate()), schedule("alltoall/direct"), {}).run();
      steps->meet(6 * round + 3);
      if (!std::ranges::all_of(tcp_sockets(), is_kept_alive)) fmt::print("a connection is not kept alive\n");
      if (rank == round % 3 && reset_tcp_connections() < 2) fmt::print("there was too little to reset\n");
      steps->meet(6 * round + 6);
    }
    // Long enough for a rank that was taken for dead to fail the others' call.
    if (rank == 1) std::this_thread::sleep_for(2500ms);
    world->barrier();
    fmt::print("all are alive\n");
    std::fflush(stdout);
    steps->meet(39);
    if (rank == 2) std::raise(SIGKILL);
    world->duplicate().barrier();
  });
  CHECK(outputs[2] == "all are alive\nsignal 9\n");
  for (const int rank : {0, 1}) expect_words(outputs[rank], {"all are alive\nerror: rank 2 (pid", "died"});
  CHECK(outputs[0].starts_with("all are alive"));
  CHECK(outputs[1].starts_with("all are alive"));
}

TEST_CASE("a link that is reset fails its own group alone, and test does not block to find out why") {
  const SharedMilestone steps;
  const Outputs outputs = run_local(2, {{"TUTTI_TRANSPORT", "tcp"}}, [&](int rank) {
    const auto world = join_job();
    Communicator broken = world->duplicate();
    broken.barrier();
    steps->meet(2);
    if (rank == 1) reset_tcp_connections();
    steps->meet(4);
    int looks = 0;
    const auto look_until_done = [&] {
      for (Request request = broken.start().barrier(); !request.test(); ++looks)
        std::this_thread::sleep_for(1ms);
    };
    const std::string error = error_of(look_until_done);
    world->barrier();
    fmt::print("{}; {}", error, looks > 10 ? "looked often" : "blocked");
  });
  for (const std::string& output : outputs) expect_words(output, {"the tcp link to rank", "looked often"});
}

TEST_CASE("a moment without descriptors holds up only what needs one") {
  for (const char* transport : {"shm", "tcp"}) {
    const SharedMilestone steps;
    const Outputs outputs =
        run_local(4, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_LOG", "off"}}, [&](int rank) {
          const auto world = join_job();
          if (rank == 3) return world->barrier();
          // Ranks 0 and 1 have their link. Ranks 0 and 2 have no connection yet.
          Communicator pair = world->subgroup(std::array{0, rank == 0 ? 1 : rank}, "pair");
          if (rank != 2) pair.barrier();
          std::vector<runtime::Descriptor> taken;
          if (rank == 0) taken = take_all_descriptors();
          steps->meet(3);
          if (rank == 1) std::this_thread::sleep_for(700ms);
          if (rank != 0) pair.barrier();
          if (rank == 0) {
            Communicator needy = world->subgroup(std::array{0, 2}, "pair");
            Request request = needy.start().barrier();
            pair.barrier();
            if (request.test()) fmt::print("the call needed no descriptor");
            taken.clear();
            request.wait();
          }
          world->barrier();
        });
    expect_silence(outputs);
  }
}

TEST_CASE("set-up outlasts a moment without descriptors") {
  const auto body = [](int rank) {
    std::vector<runtime::Descriptor> taken = take_all_descriptors();
    const std::jthread other_part([&] {
      std::this_thread::sleep_for(100ms * (1 + rank));
      taken.clear();
    });
    run_calls(*join_job());
  };
  expect_silence(run_local(3, {{"TUTTI_LOG", "off"}}, body));
  expect_silence(run_each(job_at("localhost", 3, {{"TUTTI_LOG", "off"}}), body));
}

TEST_CASE("the soft limit on descriptors is raised as needed, and leaves the application room") {
  for (const rlim_t soft : {8, 1024}) {
    expect_silence(run_each(job_at("127.0.0.1", 2, {{"TUTTI_TRANSPORT", "tcp"}}), [&](int) {
      rlimit limit{};
      getrlimit(RLIMIT_NOFILE, &limit);
      limit.rlim_cur = soft;
      setrlimit(RLIMIT_NOFILE, &limit);
      const auto world = join_job();
      // Each has a socket, as each peer on another host would.
      std::vector<Communicator> copies;
      for (int copy = 0; copy < 1100; ++copy) {
        copies.emplace_back(world->duplicate()).barrier();
        if (soft == 1024 && !runtime::Descriptor{dup(STDOUT_FILENO)}) fmt::print("no descriptor was left\n");
      }
    }));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
