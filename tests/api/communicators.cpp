// Making communicators, and the lives of requests, cached programs and registered memory.
#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>

#include "runtime/base/stable_memory.hpp"
#include "runtime/select/generations.hpp"
#include "tests/api/support.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using Ints = std::vector<int>;

int sum_of(Communicator& communicator, int value) {
  communicator.allreduce(std::span{&value, 1});
  return value;
}

TEST_CASE("split groups by color, and orders by key and then rank") {
  on_ranks(6, [](Communicator& world) {
    const int rank = world.rank();
    world.use(Schedule::parse("allgather never { require false, \"not this\" }"));
    std::optional<Communicator> part = world.split(rank == 4 ? -1 : rank % 2, rank == 1 ? 7 : 0);
    CHECK(part.has_value() == (rank != 4));
    if (part) {
      Ints ranks(part->size());
      check_error(Cause::schedule, "not this", [&] { part->allgather(Ints{rank}, ranks); });
      part->use_rules(Kind::allgather);
      part->allgather(Ints{rank}, ranks);
      CHECK(ranks == (rank % 2 == 0 ? Ints{0, 2} : Ints{3, 5, 1}));
      CHECK(ranks[part->rank()] == rank);
      std::optional<Communicator> alone = part->split(part->rank());
      CHECK(sum_of(*alone, rank) == rank);
    }
    Communicator copy = world.duplicate();
    CHECK(sum_of(copy, rank) == 15);
  });
}

TEST_CASE("a communicator outlives its parent, and many may come and go") {
  on_ranks(2, [](Communicator& world) {
    for (int round = 0; round < 200; ++round) {
      world = round % 2 == 0 ? world.duplicate() : *world.split(0, world.rank());
      CHECK(sum_of(world, round) == 2 * round);
    }
  });
}

TEST_CASE("duplicates may be used from different threads") {
  on_ranks(2, [](Communicator& world) {
    std::vector<std::jthread> threads;
    threads.reserve(3);
    for (int thread = 0; thread < 3; ++thread) {
      threads.emplace_back([thread, copy = world.duplicate()]() mutable {
        for (int round = 0; round < 100; ++round) CHECK(sum_of(copy, thread + round) == 2 * (thread + round));
      });
    }
  });
}

TEST_CASE("started calls finish in any order of waiting, also when dropped or left by their communicator") {
  on_ranks(3, [](Communicator& world) {
    std::vector<Ints> values(4, Ints(5000, 1));
    std::optional<Communicator> copy = world.duplicate();
    Request first = world.start().allreduce(values[0]);
    Request second = world.start().allreduce(values[1]);
    Request orphan = copy->start().allreduce(values[2]);
    copy.reset();
    world.start().allreduce(values[3]);
    CHECK(values[3].back() == 3);
    CHECK(second.test());
    while (!orphan.test()) std::this_thread::yield();
    first = {};
    CHECK(first.test());
    CHECK(values == std::vector<Ints>(4, Ints(5000, 3)));
  });
}

TEST_CASE("start waits for nobody, and a persistent call can't be started twice at once") {
  std::latch started{1};
  on_ranks(2, [&](Communicator& world) {
    Persistent barrier = world.persistent().barrier();
    if (world.rank() == 1) started.wait();
    barrier.start();
    Request fresh = world.start().fanin(0);
    if (world.rank() == 0) {
      CHECK(!barrier.test());
      check_error(Cause::argument, "is not done", [&] { barrier.start(); });
      started.count_down();
    }
    fresh.wait();
    CHECK(barrier.test());
  });
  check_error(Cause::argument, "empty", [] { Persistent().run(); });
}

TEST_CASE("pending and persistent calls survive when their programs leave the cache") {
  on_ranks(2, [](Communicator& world) {
    Ints kept{1};
    Persistent persistent = world.persistent().allreduce(kept);
    std::vector<Ints> values;
    std::vector<Request> requests;
    for (std::size_t count = 1; count <= 1500; ++count)
      requests.push_back(world.start().allreduce(values.emplace_back(count, 1)));
    requests.clear();
    CHECK(std::ranges::all_of(values, [](const Ints& row) { return row.back() == 2; }));
    for (Ints& row : values) world.allreduce(row);
    CHECK(std::ranges::all_of(values, [](const Ints& row) { return row.back() == 4; }));
    world.use(Schedule::load("allreduce/ring"));
    CHECK(world.last_call().schedule != "allreduce/ring");
    persistent.run();
    CHECK(kept[0] == 2);
    CHECK(world.last_call().schedule == persistent.report().schedule);
  });
}

TEST_CASE("a cache holds two generations, and keeps what is in use") {
  api::Generations<int> cache(10);
  std::vector<std::weak_ptr<int>> added;
  for (int key = 0; key < 100; ++key) {
    const auto value = std::make_shared<int>(key);
    cache.add(key, value, 2);
    added.push_back(value);
    REQUIRE(cache.find(0) != nullptr);
    CHECK(std::ranges::count(added, false, &std::weak_ptr<int>::expired) <= 10);
  }
  CHECK(cache.find(1) == nullptr);
  CHECK(*cache.find(99) == 99);
}

TEST_CASE("the others learn why a rank gave up, and the failure lasts") {
  on_ranks(3, [](Communicator& world) {
    if (world.rank() == 1) world.abort("the mesh is torn");
    const Cause cause = world.rank() == 1 ? Cause::argument : Cause::peer;
    check_error(cause, "the mesh is torn", [&] { world.start().barrier().wait(); });
    check_error(cause, "the mesh is torn", [&] { world.barrier(); });
    check_error(cause, "the mesh is torn", [&] { static_cast<void>(world.duplicate()); });
    check_error(cause, "the mesh is torn", [&] { static_cast<void>(world.split(0, 0)); });
  });
}

TEST_CASE("a wrong setting or exchange is refused on all ranks") {
  const auto only_on_rank_1 = [](const Settings& settings) {
    return errors_of(2, [&](int rank) { return rank == 1 ? settings : Settings{}; }, [](Communicator&) {});
  };
  check_all_say(only_on_rank_1({{"TUTTI_ENGINE", "fast"}}), {"TUTTI_ENGINE is 'fast'", "interpreter"});
  check_all_say(only_on_rank_1({{"TUTTI_ENGIN", "jit"}}), {"there is no setting TUTTI_ENGIN"});
  check_error(Cause::argument, "no allgather", [] { Communicator({.rank = 0, .size = 2}); });
  check_error(Cause::argument, "no rank 1 in a group of 1", [] { Communicator({.rank = 1, .size = 1}); });
  const Context shared;
  const auto share = [&](const runtime::Bootstrap& b) {
    Communicator({b.rank, b.size, b.allgather}, shared);
  };
  check_all_say(run_bootstrapped(2, share), {"ranks 0 and 1 share a context"});
}

TEST_CASE("a waiting rank calls the idle hook") {
  std::atomic<bool> called{false};
  const auto body = [&](const runtime::Bootstrap& b) {
    Communicator world({b.rank, b.size, b.allgather}, Context({.on_idle = [&] {
                         called = true;
                         called.notify_all();
                       }}));
    if (world.rank() == 1) called.wait(false);
    world.barrier();
  };
  CHECK(run_bootstrapped(2, body) == std::vector<std::string>(2));
}

bool is_registered(const void* data, std::size_t bytes, bool writing) {
  static const int device = 0;
  return runtime::StableMemory::find(&device, static_cast<const std::byte*>(data), bytes, writing,
                                     [](auto...) { return std::make_shared<int>(); }) != nullptr;
}

TEST_CASE("memory stays registered for just as long as its allocation, handle or persistent call") {
  Vector<double> vector(1000);
  const double* data = vector.data();
  CHECK(reinterpret_cast<std::uintptr_t>(data) % 64 == 0);
  CHECK(is_registered(data, 8000, true));
  CHECK(!is_registered(data, 8001, false));
  vector = Vector<double>();
  CHECK(!is_registered(data, 8, false));
  check_error(Cause::resource, "out of memory", [] { deallocate(allocate(~std::size_t{0} / 2, 4)); });
  check_error(Cause::argument, "can't register", [] { Registration(static_cast<void*>(nullptr), 1); });

  const Ints input(10);
  Ints output(10);
  const auto check_held_by = [&](auto holder) {
    CHECK(is_registered(input.data(), 40, false));
    CHECK(!is_registered(input.data(), 40, true));
    CHECK(is_registered(output.data(), 40, true));
    holder = {};
    CHECK(!is_registered(input.data(), 40, false));
    CHECK(!is_registered(output.data(), 40, false));
  };
  check_held_by(std::pair{Registration(input), Registration(output)});
  on_ranks(1, [&](Communicator& world) { check_held_by(world.persistent().allreduce(input, output)); });
}

}  // namespace
}  // namespace tutti::testing
