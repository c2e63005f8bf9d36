#include "runtime/transport/shm/store_meter.hpp"

#include <doctest/doctest.h>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using runtime::StoreMeter;

/// Fills the way that the meter asks for, and counts the fills that streamed.
int streamed_among(int fills, StoreMeter& meter, double cached_cost, double streaming_cost) {
  int streamed = 0;
  for (int i = 0; i < fills; ++i) {
    const StoreMeter::Fill fill = meter.next();
    if (fill.timed) meter.record(fill.streams ? streaming_cost : cached_cost);
    streamed += fill.streams ? 1 : 0;
  }
  return streamed;
}

TEST_CASE("the store meter settles on the cheaper way, and follows the cores") {
  StoreMeter meter;
  streamed_among(5000, meter, 1, 2);
  const int trials = streamed_among(10'000, meter, 1, 2);
  CHECK(trials > 0);
  CHECK(trials < 100);

  SUBCASE("they move apart, and back") {
    CHECK(streamed_among(10'000, meter, 6, 2) > 9400);
    CHECK(streamed_among(10'000, meter, 1, 2) < 400);
  }
  SUBCASE("streaming saves a third") { CHECK(streamed_among(10'000, meter, 3, 2) > 9400); }
  SUBCASE("streaming is hardly faster") { CHECK(streamed_among(10'000, meter, 1, 0.9) < 100); }
  SUBCASE("one fill is held up") {
    while (!meter.next().timed) continue;
    meter.record(1e6);
    CHECK(streamed_among(1000, meter, 1, 2) < 20);
  }
}

TEST_CASE("every kind of store gives right results, at lengths that end inside a cache line") {
  for (const char* stores : {"0", "1", "auto"}) {
    const Job job{3, {{"TUTTI_STREAMING_STORES", stores}, {"TUTTI_SINGLE_COPY_BYTES", "0"}}};
    expect_success(job, [](Communicator& group) {
      const Engine engine = group.rank() == 1 ? Engine::jit : Engine::interpreter;
      // The first two send one way on each link, and so use slots and not shuttles.
      for (const char* name : {"allreduce/ring", "bcast/binomial", "alltoall/bruck"}) {
        for (const std::uint64_t count : {2047, 2048, 2049, 16'385, 70'001}) {
          TestCall call(group, schedule(name),
                        {.count = count, .type = Type::u8, .engine = engine, .engines_differ = true});
          for (int i = 0; i < 80; ++i) call.run();
        }
      }
    });
  }
}

}  // namespace
}  // namespace tutti::testing
