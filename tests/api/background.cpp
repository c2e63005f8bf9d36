// Subgroups that take no message, rows that arrive short, and calls that advance while their rank is
// elsewhere.
#include <array>
#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "tests/api/support.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;

TEST_CASE("only its members make a subgroup, in any order, and its name keeps it apart from its twin") {
  on_ranks(3, [](Communicator& world) {
    const std::array ranks{2, 0};
    if (world.rank() == 1) {
      check_error(Cause::argument, "that it is not in", [&] { (void)world.subgroup(ranks, "first"); });
      check_error(Cause::argument, "rank 1 twice", [&] { (void)world.subgroup(std::array{1, 1}, "first"); });
      check_error(Cause::argument, "ranks are 0 to 2",
                  [&] { (void)world.subgroup(std::array{1, 3}, "first"); });
      return world.barrier();
    }
    const bool leads = world.rank() == 2;
    Communicator one = world.subgroup(ranks, leads ? "first" : "second");
    Communicator other = world.subgroup(ranks, leads ? "second" : "first");
    CHECK(one.rank() == (leads ? 0 : 1));
    std::array sums{1, 10};
    Request request = one.start().allreduce(std::span{&sums[0], 1});
    other.allreduce(std::span{&sums[1], 1});
    request.wait();
    CHECK(sums == std::array{11, 11});
    world.barrier();
  });
}

TEST_CASE("a row may arrive short where the call allows it") {
  on_ranks(2, [](Communicator& world) {
    const std::array<char, 2> in{'a', static_cast<char>('0' + world.rank())};
    std::string out = "......";
    const std::array<std::size_t, 2> counts{2, 4};
    const Rows rows{counts};
    std::vector<ShortRow> short_rows;
    world.run(
        {.kind = Kind::gather, .input = in.data(), .output = out.data(), .count = 2, .output_rows = &rows},
        short_rows);
    check_error(Cause::argument, "may have short rows", [&] { world.run(Call{}, short_rows); });
    world.barrier();
    if (world.rank() != 0) return;
    CHECK(out == "a0a1..");
    REQUIRE(short_rows.size() == 1);
    CHECK((short_rows[0].from == 1 && short_rows[0].bytes == 2));
  });
}

TEST_CASE("a started call advances while its rank makes quick calls on another communicator") {
  std::atomic<bool> peer_is_done{false};
  on_ranks(2, [&](Communicator& world) {
    Communicator alone = world.subgroup(std::array{world.rank()}, "alone");
    std::vector<int> values(1 << 20, 1);
    Request request = world.start().allreduce(values);
    while (world.rank() == 0 && !peer_is_done) alone.barrier();
    request.wait();
    peer_is_done = true;
    CHECK(values.back() == 2);
  });
}

TEST_CASE("a started call advances while its rank tests or waits for calls that are done at once") {
  bool tests = false;
  SUBCASE("waits") {}
  SUBCASE("tests") { tests = true; }
  std::atomic<bool> peer_is_done{false};
  on_ranks(2, [&](Communicator& world) {
    Communicator alone = world.subgroup(std::array{world.rank()}, "alone");
    Request done = world.start().barrier();
    done.wait();
    std::vector<int> values(1 << 20, 1);
    Request request = world.start().allreduce(values);
    while (world.rank() == 0 && !peer_is_done) tests ? void(done.test()) : alone.start().barrier().wait();
    request.wait();
    peer_is_done = true;
    CHECK(values.back() == 2);
  });
}

TEST_CASE("time between a start and its wait does not count towards the time-out") {
  const char* progress_thread = "0";
  SUBCASE("without the progress thread") {}
  SUBCASE("with it") { progress_thread = "1"; }
  std::latch has_looked(1);
  on_ranks(2,
           [&](Communicator& world) {
             if (world.rank() == 1) has_looked.wait();
             Request request = world.start().barrier();
             if (world.rank() == 0) {
               for (int look = 0; look < 3; ++look) CHECK(!request.test());
               std::this_thread::sleep_for(2200ms);
               CHECK_NOTHROW(request.test());
               has_looked.count_down();
             }
             request.wait();
           },
           {{"TUTTI_TIMEOUT", "2"}, {"TUTTI_PROGRESS_THREAD", progress_thread}});
}

}  // namespace
}  // namespace tutti::testing
