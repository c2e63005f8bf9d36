// The runtime on libibverbs and the kernel's Soft-RoCE. All but the warm-up runs in the guest of boot.sh.
#include <doctest/doctest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "compiler/catalog/catalog.hpp"
#include "tests/verbs/scenarios/scenarios.hpp"
#include "tests/verbs/strict/job.hpp"

using namespace tutti;
using namespace tutti::testing;

namespace {

constexpr std::array group_sizes{2, 3, 5};

Job on_soft_roce(int size) {
  const runtime::Settings given = runtime::Settings::from_environment();
  return {size,
          {{"TUTTI_TRANSPORT", "verbs"},
           {"TUTTI_VERBS_DEVICE", "rxe0"},
           {"TUTTI_VERBS_RNR_RETRY", "0"},
           {"TUTTI_TIMEOUT", "120"},
           {"TUTTI_CACHE_BYTES", "64M"},
           {"TUTTI_CACHE_DIR", given.cache_folder},
           {"TUTTI_JIT_CPU", given.text_of("TUTTI_JIT_CPU")}}};
}

/// The count at which the longest buffer has these bytes.
std::uint64_t count_for(std::uint64_t bytes, const dsl::Definition& definition, const Communicator& group) {
  const dsl::KindTraits& kind = dsl::traits(definition.kind);
  const bool per_rank = kind.input == dsl::Rows::per_rank || kind.output == dsl::Rows::per_rank;
  return bytes / sizeof(std::int32_t) / (per_rank ? group.size() : 1);
}

void run_cases(Communicator& group, Engine engine) {
  for (const char* folder : {"good", "progress"}) {
    for (const std::string& name : case_names(folder)) {
      const dsl::Definition& definition = schedule(name);
      if (!applies(definition, group)) continue;
      for (const std::uint64_t count : {0UL, 1UL, 37UL, 1009UL, count_for(1 << 20, definition, group)}) {
        for (const bool in_place : {false, true}) {
          TestCall(
              group, definition,
              {.count = count, .root = 1, .in_place = in_place, .engine = engine, .stable = count == 1009})
              .run();
        }
      }
    }
  }
}

/// Messages on both sides of each length at which the protocol changes: the most that goes inline, a short
/// message, a chunk, an eager message, and the largest ring.
void run_thresholds(Communicator& group, Engine engine) {
  for (const std::uint64_t threshold : {120, 8 << 10, 32 << 10, 64 << 10, 2 << 20}) {
    for (const std::uint64_t count :
         {threshold / sizeof(std::int32_t), threshold / sizeof(std::int32_t) + 1}) {
      for (const char* name : {"allreduce_recursive_doubling", "bcast_knomial"}) {
        TestCall(group, schedule(name), {.count = count, .engine = engine}).run();
        TestCall(group, schedule(name), {.count = count, .engine = engine, .stable = true}).run();
        TestCall persistent(group, schedule(name), {.count = count, .engine = engine, .persistent = true});
        for (int i = 0; i < 2; ++i) persistent.run();
      }
    }
  }
}

/// Rank 1 is on the far side of the link that loses packets. The device sends them again sooner than by
/// default.
Job across_lossy_link(int size) {
  Job job = on_soft_roce(size);
  job.settings.insert({{"TUTTI_VERBS_ACK_TIMEOUT", "13"}, {"TUTTI_VERBS_RETRY", "7"}});
  job.customize = [](int rank, runtime::Settings& settings, runtime::Endpoint::Options&) {
    if (rank == 1) settings.set("TUTTI_VERBS_DEVICE", "rxe1");
  };
  return job;
}

/// A two-rank exchange between processes.
runtime::Bootstrap bootstrap_over(int socket, int rank) {
  return {rank, 2, [=](const void* mine, void* all, std::size_t bytes) {
            auto* rows = static_cast<std::byte*>(all);
            std::memcpy(rows + rank * bytes, mine, bytes);
            if (send(socket, mine, bytes, MSG_NOSIGNAL) < 0 ||
                recv(socket, rows + (1 - rank) * bytes, bytes, MSG_WAITALL) != static_cast<ssize_t>(bytes))
              throw std::runtime_error("the other process is gone");
          }};
}

/// Rank 1 is killed in the middle of a long call. Returns what rank 0 is told.
std::string call_until_killed(int socket, int rank) try {
  const runtime::Bootstrap bootstrap = bootstrap_over(socket, rank);
  Communicator group({rank, 2, bootstrap.allgather}, context_for(on_soft_roce(2), rank));
  TestCall call(group, schedule("allreduce/ring"), {.count = 200'000});
  call.run();
  // Rank 1 starts alone, as it could otherwise finish its part before `start` returns.
  for (const int starter : {1, 0}) {
    if (rank == starter) call.start();
    std::array<char, 2> both{};
    bootstrap.allgather("", both.data(), 1);
  }
  if (rank == 1) raise(SIGKILL);
  call.finish();
  return "no error";
} catch (const std::exception& error) {
  return error.what();
}

}  // namespace

TEST_CASE("the guest's programs are compiled" * doctest::test_suite("warm-up")) {
  for (const int size : group_sizes) {
    strict::Cluster cluster{size, on_soft_roce(size).settings};
    cluster.settings.erase("TUTTI_VERBS_DEVICE");
    strict::expect_success(cluster, [](Communicator& group, strict::Host&) {
      run_cases(group, Engine::jit);
      if (group.size() != 2) return;
      check_cost_of_short_allreduce(group);
      run_thresholds(group, Engine::jit);
    });
  }
}

TEST_CASE("a killed peer is named") {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  const int rank = child == 0 ? 1 : 0;
  const runtime::Descriptor socket{ends[rank]};
  close(ends[1 - rank]);
  const std::string error = call_until_killed(socket.get(), rank);
  if (child == 0) _exit(1);
  waitpid(child, nullptr, 0);
  CHECK_MESSAGE(error.starts_with("rank 1 (pid " + std::to_string(child)), error);
  CHECK_MESSAGE(error.find("died") != std::string::npos, error);
}

TEST_CASE("every case passes on the interpreter") {
  for (const int size : group_sizes)
    expect_success(on_soft_roce(size), [](Communicator& group) { run_cases(group, Engine::interpreter); });
}

TEST_CASE("every case passes on the JIT") {
  for (const int size : group_sizes)
    expect_success(on_soft_roce(size), [](Communicator& group) { run_cases(group, Engine::jit); });
}

TEST_CASE("every case passes on code compiled ahead of time") {
  for (const int size : group_sizes)
    expect_success(on_soft_roce(size), [](Communicator& group) { run_cases(group, Engine::aot); });
}

TEST_CASE("every schedule of the library passes") {
  std::set<std::string> waiting(catalog::builtin_names().begin(), catalog::builtin_names().end());
  for (const int size : {5, 4}) {
    const std::set<std::string> names = waiting;
    expect_success(on_soft_roce(size), [&](Communicator& group) {
      for (const std::string& name : names) {
        if (!applies(schedule(name), group)) continue;
        TestCall(group, schedule(name), {.count = 7, .root = 2}).run();
        TestCall(group, schedule(name), {.count = 3001, .in_place = true}).run();
        if (group.rank() == 0) waiting.erase(name);
      }
    });
  }
  CHECK(waiting.empty());
}

TEST_CASE("the progress rule holds with one credit") {
  Job job = on_soft_roce(3);
  job.settings.insert({{"TUTTI_CREDITS", "1"}, {"TUTTI_CHUNK_BYTES", "1K"}});
  expect_success(job, [](Communicator& group) {
    for (const std::string& name : case_names("progress")) {
      for (const std::uint64_t count : {3, 5001}) TestCall(group, schedule(name), {.count = count}).run();
    }
  });
}

TEST_CASE("compiled code passes on both sides of every threshold, also over a link that loses packets") {
  for (const Engine engine : {Engine::jit, Engine::aot}) {
    for (const Job& job : {on_soft_roce(2), across_lossy_link(2)})
      expect_success(job, [&](Communicator& group) { run_thresholds(group, engine); });
  }
}

TEST_CASE("two devices exchange over a link that loses packets") {
  expect_success(across_lossy_link(3), [](Communicator& group) {
    for (const char* name : {"allreduce/ring", "alltoall/direct", "bcast/binomial"}) {
      TestCall brief(group, schedule(name), {.count = 7});
      for (int i = 0; i < 25; ++i) brief.run();
      TestCall(group, schedule(name), {.count = 40'001, .in_place = true}).run();
    }
  });
}

TEST_CASE("one group mixes shared memory and verbs") {
  Job job = on_soft_roce(4);
  job.settings["TUTTI_TRANSPORT"] = "shm,verbs,tcp";
  job.customize = [](int rank, runtime::Settings& settings, runtime::Endpoint::Options&) {
    settings.set("TUTTI_HOST", std::string(1, "ABBA"[rank]));
  };
  expect_success(job, [](Communicator& group) {
    for (const char* name : {"alltoall/direct", "allgather/by_host"}) {
      for (const std::uint64_t count : {3, 20'001}) TestCall(group, schedule(name), {.count = count}).run();
    }
    for (const auto& [peer, transport] : Internals::transports(group))
      CHECK(transport == (peer == 3 - group.rank() ? runtime::Transport::shm : runtime::Transport::verbs));
  });
}

TEST_CASE("a buffer that is mapped anew at the same address sends its new data") {
  expect_success(on_soft_roce(2), [](Communicator& group) { send_remapped_buffer(group, [](auto) {}); });
}

TEST_CASE("long messages between stable buffers copy nothing") {
  expect_success(on_soft_roce(2), check_stable_buffers_copy_nothing);
}

TEST_CASE("an 8-byte allreduce posts one work request, and allocates and registers nothing") {
  expect_success(on_soft_roce(2), check_cost_of_short_allreduce);
}
