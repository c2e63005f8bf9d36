// A process keeps only so much of the past. None of what it forgets may turn an error into a hang.
#include <fmt/core.h>

#include <random>
#include <set>

#include "runtime/control/serial_set.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

/// More than a process keeps the logs or the failures of.
constexpr int many = 300;

/// A hang would show as a time-out.
Job hasty_job(const char* transport, int size) {
  return {size, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_TIMEOUT", "10"}}};
}

enum class Making : std::uint8_t { duplicate, split, name, nested };

Communicator make(Communicator& world, Making how, int number) {
  switch (how) {
    case Making::duplicate: return world.duplicate();
    case Making::split: return *world.split(0);
    case Making::name: return world.subgroup(std::array{0, 1}, std::to_string(number));
    case Making::nested: return world.duplicate().duplicate();
  }
  __builtin_unreachable();
}

void call_on_one_that_was_left(const char* transport, Making how, bool is_linked) {
  Milestone steps;
  expect_success(hasty_job(transport, 2), [&](Communicator& world) {
    std::optional<Communicator> first = make(world, how, 0);
    if (is_linked) first->barrier();
    if (world.rank() == 1) first.reset();
    for (int number = 1; number <= many; ++number) make(world, how, number);
    steps.meet(2);
    if (first) expect_words(error_of([&] { first->barrier(); }), {"rank 1", "left the group"});
    world.barrier();
  });
}

TEST_CASE("a rank that left a group long ago is still said to have left it") {
  // Each waits for the watchdog, so they run side by side.
  std::vector<std::jthread> runs;
  for (const char* transport : {"shm", "tcp"}) {
    for (const Making how : {Making::duplicate, Making::split, Making::name, Making::nested}) {
      for (const bool is_linked : {false, true})
        runs.emplace_back(call_on_one_that_was_left, transport, how, is_linked);
    }
  }
}

TEST_CASE("a rank that has yet to make a group is not taken to have left it") {
  expect_success(hasty_job("shm", 2), [](Communicator& world) {
    for (int number = 0; number < many; ++number) make(world, Making::nested, number);
    if (world.rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds{1800});
    world.duplicate().barrier();
  });
}

TEST_CASE("each of many groups that fail at once gives its own reason") {
  Milestone steps;
  expect_success(hasty_job("shm", 3), [&](Communicator& world) {
    std::vector<Communicator> copies;
    copies.reserve(2 * many);
    for (int copy = 0; copy < 2 * many; ++copy) copies.push_back(world.duplicate());
    steps.meet(3);
    for (int copy = 0; world.rank() == 1 && copy < 2 * many; ++copy)
      copies[copy].abort(fmt::format("reason {}.", copy));
    steps.meet(6);
    for (const int copy : {0, many, 2 * many - 1})
      expect_words(error_of([&] { copies[copy].barrier(); }), {fmt::format("reason {}.", copy)});
    world.barrier();
  });
}

TEST_CASE("ranks that disagreed long ago are told so") {
  const auto errors = run_ranks(hasty_job("tcp", 3), [](Communicator& world) {
    TestCall(world, schedule("alltoall/direct"), {}).run();
    // Rank 0 waits for rank 1, which sends to it by way of rank 2 alone.
    TestCall call(world, schedule(world.rank() == 0 ? "bcast/binomial" : "bcast/chain"), {.root = 1});
    if (world.rank() == 0) std::this_thread::sleep_for(std::chrono::milliseconds{100});
    for (int round = 0; round < many; ++round) call.run();
    TestCall(world, schedule("bcast/binomial"), {.root = 0}).run();
  });
  for (const std::string& error : errors) expect_words(error, {"ranks disagree on call 1"});
}

TEST_CASE("a set of serials is exact, and groups that a loop makes take no room in it") {
  std::mt19937_64 random(1);
  runtime::SerialSet set;
  std::set<std::uint64_t> reference;
  for (int step = 0; step < 3000; ++step) {
    // Around zero, so that runs meet both ends of the range.
    const std::uint64_t number = random() % 4000 - 2000;
    set.add(number);
    reference.insert(number);
  }
  int wrong = 0;
  for (std::int64_t number = -2100; number < 2100; ++number)
    wrong += set.contains(number) != reference.contains(number);
  CHECK(wrong == 0);

  runtime::SerialSet made;
  const runtime::Lineage row = runtime::Lineage{random()}.child(3);
  for (std::uint64_t salt = 1; salt < 20'000; ++salt) {
    made.add(row.child(salt).child(1).serial());
    made.add(row.child(salt).serial());
  }
  CHECK(made.run_count() < 300);
  CHECK(!made.contains(row.child(20'000).serial()));
  CHECK(!made.contains(row.child(5).child(2).serial()));
}

}  // namespace
}  // namespace tutti::testing
