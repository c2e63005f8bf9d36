#include "runtime/transport/shm/copy_meter.hpp"

#include <doctest/doctest.h>
#include <sched.h>

#include <thread>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using runtime::CopyMeter;

/// Takes messages the way that the meter asks for, and counts those that were read.
int reads_among(int messages, CopyMeter& meter, std::uint64_t bytes, double read_cost, double chunk_cost) {
  int reads = 0;
  for (int i = 0; i < messages; ++i) {
    const bool read = (meter.wants_to_read() & CopyMeter::bit_for(bytes)) != 0;
    meter.record(bytes, read ? CopyMeter::Way::read : CopyMeter::Way::chunks, read ? read_cost : chunk_cost);
    reads += read ? 1 : 0;
  }
  return reads;
}

TEST_CASE("the copy meter settles on the cheaper way for each length, and follows a change") {
  CopyMeter meter;
  constexpr std::uint64_t shorter = 64 << 10;
  constexpr std::uint64_t longer = std::uint64_t{1} << 40;
  reads_among(200, meter, shorter, 10, 1);
  reads_among(200, meter, longer, 1, 1);
  CHECK(reads_among(650, meter, shorter, 10, 1) == 10);
  CHECK(reads_among(650, meter, longer, 1, 1) == 640);

  SUBCASE("the chosen way gets dearer") { CHECK(reads_among(30, meter, shorter, 10, 20) >= 25); }
  SUBCASE("the other way gets cheaper") { CHECK(reads_among(165, meter, shorter, 1, 1) >= 98); }
  SUBCASE("one message is held up") {
    meter.record(shorter, CopyMeter::Way::chunks, 1e6);
    CHECK(reads_among(60, meter, shorter, 10, 1) <= 1);
  }
}

TEST_CASE("a shared-memory link tries both ways for long messages, with right results") {
  expect_success({2, {}}, [](Communicator& group) {
    TestCall call(group, schedule("allgather/direct"), {.count = 1 << 16});
    int read = 0;
    constexpr int calls = 80;
    for (int i = 0; i < calls; ++i) {
      const std::uint64_t before = Internals::traffic(group).messages;
      call.run();
      read += Internals::traffic(group).messages - before == 1 ? 1 : 0;
    }
    CHECK(read > 1);
    CHECK(read < calls);
  });
}

TEST_CASE("ranks that share a CPU read a message that outgrows the slots in one copy") {
  // The ranks' threads inherit this thread's CPU, and the other tests keep theirs.
  std::thread([] {
    bind_thread(sched_getcpu());
    expect_success({2, {}}, [](Communicator& group) {
      TestCall call(group, schedule("alltoall/direct"), {.count = 1 << 19, .type = Type::u8});
      for (int i = 0; i < 4; ++i) call.run();
      CHECK(Internals::traffic(group).shared_memory_bytes < 1024);
    });
  }).join();
}

}  // namespace
}  // namespace tutti::testing
