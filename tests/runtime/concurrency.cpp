// Calls in flight: queues, several groups, several threads, and the progress thread.
#include <doctest/doctest.h>
#include <malloc.h>

#include <deque>
#include <latch>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

std::deque<TestCall> mixed_calls(Communicator& group, bool persistent = false) {
  std::deque<TestCall> calls;
  for (const std::uint64_t count : {1, 70000, 0, 300}) {
    for (const char* name : {"allreduce/ring", "bcast/chain", "alltoall/direct", "scan/doubling"})
      calls.emplace_back(group, schedule(name), CallSpec{.count = count, .persistent = persistent});
  }
  return calls;
}

TEST_CASE("calls that lack credit queue in order, and starting one waits for nobody") {
  for (const char* transport : {"shm", "tcp"}) {
    std::latch first_has_started(1);
    expect_success({3, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_CREDITS", "2"}}}, [&](Communicator& group) {
      std::deque<TestCall> calls = mixed_calls(group);
      if (group.rank() != 0) first_has_started.wait();
      for (TestCall& call : calls) call.start();
      if (group.rank() == 0) {
        CHECK_FALSE(calls.front().request().test());
        first_has_started.count_down();
      }
      TestCall(group, schedule("allreduce/knomial"), {}).run();
      for (TestCall& call : calls) CHECK_FALSE(call.pending());
      for (TestCall& call : calls) call.finish();
    });
  }
}

TEST_CASE("testing alone finishes a call, also one that needs scratch to make progress") {
  expect_success({3}, [](Communicator& group) {
    for (const std::string& name : case_names("progress")) {
      TestCall call(group, schedule(name), {.count = 200000});
      call.start();
      while (!call.request().test()) std::this_thread::yield();
      call.finish();
    }
  });
}

TEST_CASE("a wait on one group advances the others") {
  expect_success({2}, [](Communicator& group) {
    Communicator twin = group.duplicate();
    TestCall first(group, schedule("allreduce/ring"), {.count = 500000});
    TestCall second(twin, schedule("allreduce/ring"), {.count = 500000});
    if (group.rank() == 0) {
      first.start();
      second.run();
      first.finish();
    } else {
      first.run();
      second.run();
    }
  });
}

TEST_CASE("the progress thread finishes calls while the application makes none") {
  for (const char* transport : {"shm", "tcp"}) {
    expect_success({3, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_PROGRESS_THREAD", "1"}}},
                   [](Communicator& group) {
                     std::deque<TestCall> calls = mixed_calls(group);
                     std::deque<TestCall> kept = mixed_calls(group, true);
                     for (int round = 0; round < 3; ++round) {
                       for (TestCall& call : kept) call.start();
                       for (TestCall& call : calls) call.start();
                       while (calls.back().pending())
                         std::this_thread::sleep_for(std::chrono::milliseconds(1));
                       for (TestCall& call : kept) call.finish();
                       for (TestCall& call : calls) call.finish();
                       for (TestCall& call : calls) call.run();
                     }
                   });
  }
}

TEST_CASE("different groups may be used from different threads") {
  for (const char* progress_thread : {"0", "1"}) {
    expect_success({2, {{"TUTTI_PROGRESS_THREAD", progress_thread}}}, [](Communicator& group) {
      std::array copies{group.duplicate(), group.duplicate(), group.duplicate()};
      const auto errors = run_bootstrapped(3, [&](const runtime::Bootstrap& thread) {
        std::deque<TestCall> calls = mixed_calls(copies.at(thread.rank));
        for (int round = 0; round < 4; ++round) {
          for (TestCall& call : calls) call.start();
          for (TestCall& call : calls) call.finish();
          for (TestCall& call : calls) call.run();
        }
      });
      CHECK(errors == std::vector<std::string>(3));
    });
  }
}

TEST_CASE("a subset has ranks of its own, and links are made only to the peers in use") {
  expect_success({8}, [](Communicator& group) {
    const std::array ranks = group.rank() % 2 == 0 ? std::array{6, 4, 2, 0} : std::array{1, 3, 5, 7};
    // Splitting makes links of its own, so a copy does it.
    Communicator half = group.duplicate()
                            .split(group.rank() % 2, group.rank() % 2 == 0 ? -group.rank() : group.rank())
                            .value();
    CHECK(ranks[half.rank()] == group.rank());
    TestCall(half, schedule("allgather/direct"), {.count = 5}).run();
    CHECK(Internals::transports(half).size() == 3);
    CHECK(Internals::transports(group).empty());
    TestCall(group, schedule("allreduce/ring"), {.count = 5}).run();
    CHECK(Internals::transports(group).size() == 2);
  });
}

TEST_CASE("a million bcasts arrive in order with flat memory, though the receiver starts late" *
          doctest::test_suite("slow")) {
  expect_success({2}, [](Communicator& group) {
    TestCall call(group, schedule("bcast/binomial"), {});
    call.run();
    if (group.rank() == 1) std::this_thread::sleep_for(std::chrono::seconds(1));
    const std::size_t memory_before = mallinfo2().uordblks;
    std::int32_t in_order = 0;
    for (std::int32_t number = 0; number < 1'000'000; ++number) {
      std::int32_t value = group.rank() == 0 ? number : -1;
      call.run_on(nullptr, &value);
      in_order += value == number ? 1 : 0;
    }
    CHECK(in_order == 1'000'000);
    CHECK(mallinfo2().uordblks < memory_before + (256 << 10));
  });
}

}  // namespace
}  // namespace tutti::testing
