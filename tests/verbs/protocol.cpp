// The real runtime gives right results on the strict device, however tight its resources.
#include <doctest/doctest.h>

#include <deque>

#include <random>

#include "tests/support/calls.hpp"
#include "tests/verbs/strict/job.hpp"

using namespace tutti;
using namespace tutti::testing;
using strict::Host;
using strict::HostSpec;

namespace {

const std::map<std::string, std::string> tight{{"TUTTI_CREDITS", "1"},
                                               {"TUTTI_CHUNK_BYTES", "64"},
                                               {"TUTTI_VERBS_SLOT_BYTES", "64"},
                                               {"TUTTI_VERBS_EAGER_BYTES", "256"}};

void run_all(Communicator& group, const std::vector<std::string>& names,
             std::initializer_list<std::uint64_t> counts, Engine engine = Engine::interpreter) {
  int turn = 0;
  for (const std::string& name : names) {
    if (!applies(schedule(name), group)) continue;
    for (const std::uint64_t count : counts) {
      ++turn;
      // Ranks differ in what is their own affair.
      TestCall call(group, schedule(name),
                    {.count = count,
                     .root = turn % group.size(),
                     .in_place = (turn + group.rank()) % 2 == 0,
                     .engine = engine,
                     .stable = (turn + group.rank()) % 3 == 0,
                     .engines_differ = true,
                     .persistent = (turn / 2 + group.rank()) % 3 == 0});
      call.run();
      call.run();
    }
  }
}

}  // namespace

TEST_CASE("every case passes with the default settings") {
  for (const int size : {2, 3, 5}) {
    strict::expect_success({.size = size}, [](Communicator& group, Host&) {
      run_all(group, case_names("good"), {0, 1, 7, 2048, 2049, 16'385, 70'001});
    });
  }
}

TEST_CASE("every case passes with one credit, tiny slots, chunks and messages, and any inline limit") {
  std::uint32_t seed = 0;
  for (const std::uint32_t inline_bytes : {0, 48, 96}) {
    CAPTURE(inline_bytes);
    ++seed;
    const auto customize = [&](int rank, HostSpec& host, runtime::Settings&) {
      host.devices[0].inline_bytes = inline_bytes;
      host.devices[0].ports[0].max_message_bytes = rank == 1 ? 101 : 300;
    };
    strict::expect_success(
        {2 + static_cast<int>(seed), tight, seed, 0, customize},
        [](Communicator& group, Host&) { run_all(group, case_names("good"), {0, 3, 13, 1001}); });
  }
}

TEST_CASE("the schedules that need the progress rule finish under any seed") {
  for (std::uint32_t seed = 1; seed <= 6; ++seed) {
    CAPTURE(seed);
    strict::Cluster cluster{3, tight, seed};
    cluster.settings["TUTTI_CREDITS"] = std::to_string(1 << seed % 3);
    strict::expect_success(
        cluster, [](Communicator& group, Host&) { run_all(group, case_names("progress"), {2, 50, 3001}); });
  }
  strict::expect_success(
      {.size = 3}, [](Communicator& group, Host&) { run_all(group, case_names("progress"), {300'001}); });
}

TEST_CASE("ranks may run different engines") {
  std::vector<std::string> names = case_names("progress");
  names.insert(names.end(), {"allreduce/ring", "alltoall/bruck", "bcast/chain"});
  strict::expect_success({3, tight}, [&](Communicator& group, Host&) {
    run_all(group, names, {5, 500}, group.rank() == 1 ? Engine::interpreter : Engine::jit);
    run_all(group, case_names("progress"), {5, 500}, static_cast<Engine>(group.rank()));
    run_all(group, case_names("good"), {0, 5, 500}, group.rank() == 1 ? Engine::interpreter : Engine::aot);
  });
}

TEST_CASE("calls of any lengths may follow each other while rings grow, wrap and run out of budget") {
  const std::vector<std::string> names = case_names("good");
  for (std::uint32_t seed = 1; seed <= 6; ++seed) {
    CAPTURE(seed);
    strict::Cluster cluster{2 + static_cast<int>(seed % 3), tight, seed};
    cluster.settings["TUTTI_CREDITS"] = seed % 2 == 0 ? "64" : "4";
    cluster.settings["TUTTI_CHUNK_BYTES"] = "2K";
    cluster.settings["TUTTI_VERBS_RING_BUDGET"] = seed <= 2 ? "0" : seed <= 4 ? "100K" : "auto";
    strict::expect_success(cluster, [&](Communicator& group, Host&) {
      std::minstd_rand shared(seed);
      std::minstd_rand own(seed * 100 + group.rank());
      for (int turn = 0; turn < 40; ++turn) {
        const dsl::Definition& definition = schedule(names[shared() % names.size()]);
        const std::uint64_t longest = std::uint64_t{2} << shared() % 15;
        const std::uint64_t count = shared() % longest;
        if (!applies(definition, group)) continue;
        TestCall call(group, definition,
                      {.count = count,
                       .root = turn % group.size(),
                       .in_place = own() % 2 == 0,
                       .engine = own() % 2 == 0 ? Engine::aot : Engine::interpreter,
                       .stable = own() % 2 == 0,
                       .engines_differ = true,
                       .persistent = own() % 2 == 0});
        for (int i = 0; i < 3; ++i) call.run();
      }
    });
  }
}

TEST_CASE("a sender that awaits a grant learns that the receiver expects a shorter message") {
  const auto errors = strict::run_ranks({}, [](Communicator& group, Host&) {
    Vector<int> input(100'000);
    Vector<int> output(100'000);
    const bool sends = group.rank() == 0;
    const std::array<std::size_t, 2> sent{0, sends ? 100'000U : 0U};
    const std::array<std::size_t, 2> received{sends ? 0U : 3U, 0};
    group.alltoallv(input, {sent}, output, {received});
  });
  for (const std::string& error : errors)
    CHECK_MESSAGE(error.find("another length") != std::string::npos, error);
}

TEST_CASE("counters may wrap") {
  for (const std::uint32_t before_wrap : {1, 21}) {
    strict::expect_success({.size = 3, .first_sequence = 0 - before_wrap}, [](Communicator& group, Host&) {
      for (const std::uint64_t count : {3, 5000, 70'000}) {
        TestCall call(group, schedule("allreduce/ring"), {.count = count});
        for (int i = 0; i < 20; ++i) call.run();
      }
    });
  }
}

TEST_CASE("a progress thread drives calls that queue") {
  strict::expect_success(
      {3, {{"TUTTI_PROGRESS_THREAD", "1"}, {"TUTTI_CREDITS", "2"}}}, [](Communicator& group, Host&) {
        std::deque<TestCall> calls;
        for (const std::uint64_t count : {1, 50'000, 0, 9, 200'000})
          calls.emplace_back(group, schedule("allreduce/rabenseifner"), CallSpec{.count = count}).start();
        for (TestCall& call : calls) call.finish();
      });
}

TEST_CASE("one group mixes shared memory, verbs and TCP") {
  const auto customize = [](int rank, HostSpec& host, runtime::Settings& settings) {
    settings.set("TUTTI_HOST", std::string(1, "ABBAC"[rank]));
    if (rank == 4) host.devices.clear();
  };
  strict::expect_success(
      {5, {{"TUTTI_TRANSPORT", "shm,verbs,tcp"}}, 1, 0, customize}, [](Communicator& group, Host&) {
        run_all(group, {"alltoall/direct", "allreduce/by_host", "allgather/by_host"}, {3, 40'001});
        using enum runtime::Transport;
        if (group.rank() == 0)
          CHECK(Internals::transports(group) ==
                std::map<int, runtime::Transport>{{1, verbs}, {2, verbs}, {3, shm}, {4, tcp}});
      });
}

TEST_CASE("64 ranks pass with one credit, and on different engines" * doctest::test_suite("slow")) {
  strict::expect_success({64, tight}, [](Communicator& group, Host&) {
    run_all(group, {"allreduce/recursive_doubling", "allgather/bruck", "bcast/knomial"}, {1, 70});
    const Engine engine = group.rank() % 16 == 1  ? Engine::jit
                          : group.rank() % 2 == 0 ? Engine::aot
                                                  : Engine::interpreter;
    run_all(group, {"allreduce_recursive_doubling", "bcast_knomial"}, {1, 70}, engine);
  });
}

TEST_CASE("an all-to-all of long blocks among 64 ranks fits 8 MiB of locked memory" *
          doctest::test_suite("slow")) {
  strict::expect_success({.size = 64}, [](Communicator& group, Host& host) {
    TestCall(group, schedule("alltoall/direct"), {.count = 9000}).run();
    CHECK(Internals::transports(group).size() == 63);
    CHECK(host.record().most_pinned_bytes <= 4 << 20);
    CHECK(host.record().completion_queues == 3);
  });
}
