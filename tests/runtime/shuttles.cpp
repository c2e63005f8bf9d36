#include "runtime/transport/shm/shuttles.hpp"

#include <doctest/doctest.h>

#include <thread>
#include <utility>
#include <vector>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using runtime::Arena;
using runtime::Shuttle;
using runtime::ShuttleMaker;
using runtime::Shuttles;

const Job two_ranks{2, {{"TUTTI_SINGLE_COPY_BYTES", "0"}}};

/// How many shuttles a process makes if it sends to so many neighbors, and none answers.
int shuttles_made(ShuttleMaker& maker, int neighbors, std::size_t payload_bytes) {
  int made = 0;
  for (int neighbor = 0; neighbor < neighbors; ++neighbor) {
    Shuttles shuttles;
    while (shuttles.take(payload_bytes, maker)) ++made;
  }
  return made;
}

/// Makes the call so many times, and returns how many of this rank's messages went in shuttles.
std::uint64_t shuttled_in(int calls, Communicator& group, const char* name, const CallSpec& spec) {
  const std::uint64_t before = Internals::traffic(group).shuttled_messages;
  TestCall call(group, schedule(name), spec);
  for (int i = 0; i < calls; ++i) call.run();
  return Internals::traffic(group).shuttled_messages - before;
}

TEST_CASE("a shuttle goes back to the process that made it as the same memory") {
  Arena own;
  Arena peers;
  ShuttleMaker maker(own);
  maker.fit_to_machine(2);
  const Shuttle made = maker.make().value();
  const Shuttle at_peer = Shuttle::posted_as(made.offset_to_post, peers.view(), own.view());
  const Shuttle back = Shuttle::posted_as(at_peer.offset_to_post, own.view(), peers.view());
  CHECK(at_peer.data == made.data);
  CHECK(back.data == made.data);
  CHECK(back.offset_to_post == made.offset_to_post);
}

TEST_CASE("the number of shuttles is bounded for a neighbor, a process and a machine") {
  Arena arena;
  ShuttleMaker maker(arena);
  maker.fit_to_machine(2);
  SUBCASE("one neighbor") { CHECK(shuttles_made(maker, 1, 4096) == 4); }
  SUBCASE("many neighbors") { CHECK(shuttles_made(maker, 100, 4096) == 64); }
  SUBCASE("a machine of 256 ranks") {
    maker.fit_to_machine(256);
    maker.fit_to_machine(2);
    CHECK(shuttles_made(maker, 100, 4096) == 8);
  }
  SUBCASE("short messages make none") { CHECK(shuttles_made(maker, 1, 2047) == 0); }
  SUBCASE("nor do those that would not fit") { CHECK(shuttles_made(maker, 1, Shuttle::bytes + 1) == 0); }
}

TEST_CASE("ranks that exchange data keep using the same shuttles, on every engine and communicator") {
  expect_success(two_ranks, [](Communicator& world) {
    for (const Engine engine : {Engine::interpreter, Engine::jit}) {
      for (const std::uint64_t count : {2048, 20'000, 32'768}) {
        Communicator group = world.duplicate();
        const CallSpec spec{.count = count, .type = Type::u8, .engine = engine};
        CHECK(shuttled_in(50, group, "allreduce/recursive_doubling", spec) == 50);
      }
    }
  });
}

TEST_CASE("data that flows one way goes back to slots, and the other way then has all the shuttles") {
  expect_success(two_ranks, [](Communicator& group) {
    for (const auto& [root, shuttles] : {std::pair{0, 4}, {1, 8}, {0, 8}}) {
      const std::uint64_t shuttled =
          shuttled_in(20, group, "bcast/binomial", {.count = 4096, .type = Type::u8, .root = root});
      CHECK(shuttled == (group.rank() == root ? shuttles : 0));
    }
  });
}

TEST_CASE("a message may go partly in shuttles and partly in slots, whatever the length of a chunk") {
  for (const char* chunk : {"64", "4K", "32K", "256K"}) {
    Job job = two_ranks;
    job.settings["TUTTI_CHUNK_BYTES"] = chunk;
    expect_success(job, [](Communicator& group) {
      for (const std::uint64_t count : {32'769, 65'536 + 56, 65'536 + 57, 200'001, 600'000}) {
        shuttled_in(2, group, "bcast/binomial", {.count = count, .type = Type::u8, .root = int(count % 2)});
        shuttled_in(2, group, "allreduce/recursive_doubling",
                    {.count = count, .type = Type::u8, .in_place = true});
      }
    });
  }
}

TEST_CASE("communicators on different threads share a neighbor's shuttles") {
  expect_success(two_ranks, [](Communicator& world) {
    std::vector<std::jthread> threads(3);
    for (std::jthread& thread : threads) {
      thread = std::jthread([group = world.duplicate()]() mutable {
        CHECK_NOTHROW(shuttled_in(100, group, "alltoall/direct", {.count = 40'000, .type = Type::u8}));
      });
    }
  });
}

}  // namespace
}  // namespace tutti::testing
