// How many trips across the network calls take, by the strict device's clock, and what they copy.
#include <doctest/doctest.h>

#include "tests/verbs/scenarios/scenarios.hpp"
#include "tests/verbs/strict/job.hpp"

using namespace tutti;
using namespace tutti::testing;
using namespace tutti::testing::strict;

namespace {

/// Default settings, no limit on locked memory, and a device that takes long messages.
Cluster roomy(int size) {
  return {.size = size, .customize = [](int, HostSpec& host, runtime::Settings&) {
            host.lock_limit.reset();
            host.devices[0].ports[0].max_message_bytes = 1 << 30;
          }};
}

/// A schedule on 16 ranks.
struct Pattern {
  const char* name;
  std::uint64_t rounds;
  double longest_message;  ///< In rows.
  bool reduces = false;
  bool in_place = false;

  /// The call whose longest message has these bytes.
  [[nodiscard]] CallSpec with_messages_of(std::uint64_t bytes) const {
    return {.count = static_cast<std::uint64_t>(static_cast<double>(bytes) / longest_message /
                                                sizeof(std::int32_t)),
            .in_place = in_place};
  }
};

constexpr int ranks = 16;
constexpr Pattern patterns[] = {
    {"allreduce/recursive_doubling", 4, 1, true},
    {"allreduce/recursive_doubling", 4, 1, true, true},
    {"allreduce/rabenseifner", 8, 0.5, true, true},
    {"allreduce/ring", 30, 1.0 / ranks, true, true},
    {"bcast/binomial", 4, 1},
    {"allgather/ring", 15, 1},
    {"alltoall/direct", 1, 1},
};

/// Checks the trips of calls in steady state: of one whose ranks start together, and of several in a row.
/// Returns what they do on the links.
runtime::Traffic check_trips(Communicator& group, Host& host, TestCall& call, std::uint64_t most) {
  constexpr std::uint64_t calls = 3;
  // Links and rings are made in these, and on the same slow network, where a persistent call needs larger
  // ones.
  call.run();
  host.count_trips(group.size(), [&] { call.run(); });
  host.count_trips(group.size(), [&] { call.run(); });
  const std::uint64_t registrations = host.record().registrations;
  const runtime::Traffic traffic = traffic_of(group, [&] {
    CHECK(host.count_trips(group.size(), [&] { call.run(); }) <= most);
    const std::uint64_t in_a_row = host.count_trips(group.size(), [&] {
      for (std::uint64_t i = 0; i < calls; ++i) call.run();
    });
    CHECK(in_a_row <= calls * most);
  });
  CHECK(host.record().registrations == registrations);
  return traffic;
}

}  // namespace

TEST_CASE("the clock counts a trip for each round, and none for the CPUs") {
  expect_success(roomy(4), [](Communicator& group, Host& host) {
    TestCall call(group, schedule("allgather/ring"), {});
    call.run();
    CHECK(host.count_trips(4, [] {}) == 0);
    CHECK(host.count_trips(4, [&] { call.run(); }) == 3);
  });
}

TEST_CASE("two ranks take one trip on ordinary memory, up to 256 KiB, with the rules' own choices") {
  expect_success(roomy(2), [](Communicator& group, Host& host) {
    for (const std::size_t bytes : {8, 496, 500, 8192, 8196, 65'536, 65'540, 262'144}) {
      CAPTURE(bytes);
      std::vector<int> input(2 * bytes / sizeof(int));
      std::vector<int> output(input.size());
      const std::span row = std::span{input}.first(input.size() / 2);
      const auto trips_of = [&](const std::function<void(int)>& call) {
        constexpr int calls = 8;
        const auto run = [&] {
          for (int i = 0; i < calls; ++i) call(i);
        };
        run();
        return static_cast<double>(host.count_trips(2, run)) / calls;
      };
      // A longer allreduce may be given two rounds, to halve the reducing.
      const double allowed = bytes <= 65'536 ? 1 : 2;
      CHECK(trips_of([&](int) { group.allreduce(row, std::span{output}.first(row.size()), Op::sum); }) <=
            allowed);
      CHECK(trips_of([&](int turn) { group.bcast(row, turn % 2); }) == 1);
      CHECK(trips_of([&](int) { group.alltoall(input, output); }) == 1);
    }
  });
}

TEST_CASE("k rounds of messages up to 64 KiB take k trips" * doctest::test_suite("slow")) {
  expect_success(roomy(ranks), [](Communicator& group, Host& host) {
    for (const Pattern& pattern : patterns) {
      for (const std::uint64_t bytes : {64, 8 << 10, 64 << 10}) {
        INFO(std::string{pattern.name}, ", ", bytes, " bytes, in place: ", pattern.in_place);
        CallSpec spec = pattern.with_messages_of(bytes);
        spec.stable = group.rank() % 3 == 0;
        TestCall call(group, schedule(pattern.name), spec);
        check_trips(group, host, call, pattern.rounds);
      }
    }
  });
}

TEST_CASE("long messages in stable memory take k + 2 trips, and no copy" * doctest::test_suite("slow")) {
  expect_success(roomy(ranks), [](Communicator& group, Host& host) {
    const auto check = [&](const Pattern& pattern, std::uint64_t bytes) {
      INFO(std::string{pattern.name}, ", ", bytes, " bytes");
      CallSpec spec = pattern.with_messages_of(bytes);
      spec.stable = true;
      TestCall call(group, schedule(pattern.name), spec);
      CHECK(check_trips(group, host, call, pattern.rounds + 2).staged_bytes == 0);
    };
    for (const Pattern& pattern : patterns) {
      if (!pattern.reduces) check(pattern, 65'540);
    }
    check({"bcast/binomial", 4, 1}, 3 << 20);
    // Some of its messages wrap round the end of the buffer.
    check({"allgather/bruck", 4, 1}, 65'540);
  });
}

TEST_CASE("a persistent call takes k + 1 trips" * doctest::test_suite("slow")) {
  expect_success(roomy(ranks), [](Communicator& group, Host& host) {
    for (const Pattern& pattern : patterns) {
      INFO(std::string{pattern.name}, ", in place: ", pattern.in_place);
      CallSpec spec = pattern.with_messages_of(pattern.longest_message == 0.5 ? 600'000 : 70'000);
      spec.persistent = true;
      TestCall call(group, schedule(pattern.name), spec);
      check_trips(group, host, call, pattern.rounds + 1);
    }
  });
}

TEST_CASE("a persistent call of any length takes k + 1 trips on every engine") {
  for (const Engine engine : {Engine::interpreter, Engine::jit, Engine::aot}) {
    expect_success(roomy(2), [&](Communicator& group, Host& host) {
      for (const char* name : {"allreduce_recursive_doubling", "bcast_knomial"}) {
        for (const std::uint64_t count : {5'000, 800'000}) {
          INFO(std::string{name}, ", count ", count, ", ", name_of(engine));
          TestCall call(
              group, schedule(name),
              {.count = count, .in_place = group.rank() == 0, .engine = engine, .persistent = true});
          const runtime::Traffic traffic = check_trips(group, host, call, 2);
          if (group.rank() == 0) CHECK(traffic.messages == 4);
        }
      }
    });
  }
}

TEST_CASE("a busy link has over 1 MiB in flight, reducing or not") {
  for (const char* name : {"bcast/binomial", "reduce/flat"}) {
    expect_success(roomy(2), [&](Communicator& group, Host& host) {
      constexpr std::uint64_t mebibytes = 8;
      TestCall call(group, schedule(name), {.count = (mebibytes << 20) / sizeof(std::int32_t)});
      call.run();
      // With only 1 MiB in flight, each would take a round trip.
      CHECK(host.count_trips(2, [&] { call.run(); }) < 2 * mebibytes);
      const bool sends = (group.rank() == 0) == (name[0] == 'b');
      if (sends) CHECK(host.record().most_bytes_in_flight > 1 << 20);
    });
  }
}

TEST_CASE("compiled code itself posts short messages and persistent calls, one work request each") {
  for (const Engine engine : {Engine::jit, Engine::aot}) {
    expect_success(roomy(2), [&](Communicator& group, Host& host) {
      for (const auto& [bytes, persistent] :
           {std::pair{8U, false}, {8192, false}, {8196, true}, {65'540, true}, {3'000'000, true}}) {
        INFO(bytes, " bytes, ", name_of(engine));
        // A send opens its step, so it never waits for the receive beside it, and is never handed over.
        TestCall call(group, schedule("allreduce_recursive_doubling"),
                      {.count = bytes / 4, .in_place = true, .engine = engine, .persistent = persistent});
        for (int i = 0; i < 3; ++i) host.count_trips(2, [&] { call.run(); });
        const Record before = host.record();
        const runtime::Traffic traffic = traffic_of(group, [&] { host.count_trips(2, [&] { call.run(); }); });
        CHECK(traffic.messages == 1);
        CHECK(host.record().posted_by_compiled_code - before.posted_by_compiled_code == 1);
      }
    });
  }
}
