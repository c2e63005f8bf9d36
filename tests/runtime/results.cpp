// Right results from every kind of schedule, on the transports that need no device.
#include <doctest/doctest.h>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

using namespace tutti;
using namespace tutti::testing;

TEST_CASE("first") {
  for (const char* transport : {"shm", "tcp"}) for (int size : {1, 2, 3, 7}) {
    expect_success({size, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_TIMEOUT", "5"}}}, [](runtime::Group& group) {
      for (const char* folder : {"good", "progress"}) for (const auto& name : case_names(folder)) {
        if (!applies(schedule(name), group)) continue;
        for (std::uint64_t count : {0, 5, 300001}) for (bool in_place : {false, true}) {
          TestCall call(group, schedule(name), {.count = count, .in_place = in_place, .engine = group.size() == 3 ? runtime::Engine::jit : runtime::Engine::interpreter});
          call.run();
          call.run();
        }
      }
    });
  }
}
