// Counts against closed forms and against the real runtime, and predictions against LogGP worked by hand.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>

#include "compiler/catalog/catalog.hpp"
#include "compiler/cost/counts.hpp"
#include "compiler/cost/loggp.hpp"
#include "dsl/diagnostic.hpp"
#include "tests/support/calls.hpp"
#ifdef TUTTI_HAS_VERBS
#include "tests/verbs/strict/job.hpp"
#endif

namespace tutti::compiler {
namespace {

using doctest::Approx;

Survey survey_of(const std::string& name, const Case& group) {
  return std::get<Survey>(survey(catalog::builtin(name), group));
}

Counts counts_of(const std::string& name, const Case& group, std::uint64_t count) {
  const Survey made = survey_of(name, group);
  return count_call(made, {made.outline.pieces(), count, 4}, {});
}

Case with_radix(int size, int radix) {
  return {.size = size, .parameters = {{"radix", std::to_string(radix)}}};
}

void check_form(const std::string& name, const Case& group, int rounds, int blocks) {
  INFO(name, " at ", group.size, " ranks");
  const Survey made = survey_of(name, group);
  const std::int64_t pieces = made.outline.pieces();
  const Counts counts = count_call(made, {pieces, static_cast<std::uint64_t>(3 * pieces), 4}, {});
  CHECK(counts.rounds == rounds);
  CHECK(counts.blocks_sent == blocks);
  CHECK(counts.bytes_sent == 12 * blocks);
}

TEST_CASE("rounds and bytes sent match the closed forms") {
  for (const int n : {2, 3, 6, 7, 8, 13, 16}) {
    const Case group{.size = n};
    const auto q = static_cast<int>(std::bit_width(n - 1U));
    check_form("allreduce/ring", group, 2 * (n - 1), 2 * (n - 1));
    check_form("allreduce/circulant", group, 2 * q, 2 * (n - 1));
    for (const char* name : {"reduce_scatter/circulant", "allgather/sparbit", "allgather/bruck"})
      check_form(name, group, q, n - 1);
    check_form("bcast/chain", group, n + 8 - 2, 8);
    if (n % 2 != 0) continue;
    check_form("allreduce/swing", group, 2 * q, 2 * (n - 1));
    check_form("allgather/neighbor_exchange", group, n / 2, n - 1);
    if (n != 1 << q) continue;
    check_form("allreduce/rabenseifner", group, 2 * q, 2 * (n - 1));
    check_form("bcast/bine", group, q, q);
    CHECK(counts_of("bcast/bine", group, 1).total_messages == n - 1);
  }
  check_form("allgather/bruck", with_radix(10, 3), 3, 9);
  check_form("alltoall/bruck", with_radix(27, 3), 3, 3 * 2 * 27 / 3);
  check_form("allreduce/double_binary_tree", {.size = 16}, 11, 16);
}

TEST_CASE("each figure is that of the rank where it is highest") {
  const Counts ring = counts_of("allreduce/ring", {.size = 5}, 100);
  CHECK(ring.messages == 8);
  CHECK(ring.bytes_reduced == 4 * 80);
  CHECK(ring.peers == 2);
  CHECK(ring.scratch_bytes == 0);
  const Counts tree = counts_of("gather/knomial", with_radix(8, 2), 10);
  CHECK(tree.messages == 1);
  CHECK(tree.messages_received == 3);
  CHECK(tree.bytes_sent == 4 * 40);
  CHECK(tree.bytes_received == 7 * 40);
  CHECK(tree.scratch_bytes >= 3 * 40);
  CHECK(counts_of("allreduce/ring", {.size = 1}, 100).rounds == 0);
}

TEST_CASE("the longer pieces come first, and too many bytes are an error") {
  const Ruler ruler{.pieces = 4, .count = 6, .element_bytes = 8};
  CHECK(ruler.bytes(0, 1) == 16);
  CHECK(ruler.bytes(2, 2) == 16);
  CHECK(ruler.bytes(3, 6) == 8 + 48 + 16);
  const Ruler huge{.count = std::uint64_t{1} << 50U};
  CHECK_THROWS_AS((void)huge.bytes(0, 1 << 14), std::overflow_error);
}

double time_of(const std::string& name, const std::vector<int>& hosts, std::uint64_t bytes,
               const Model& model) {
  const Survey made = survey_of(name, {.size = static_cast<int>(hosts.size())});
  return predict(made.outline, {made.outline.pieces(), bytes, 1}, model, hosts);
}

TEST_CASE("predictions match LogGP worked by hand") {
  const Model model{.inside = {10, 1, 3, 0.5}, .between = {1000, 20, 50, 2}, .local = {0.25, 0.125}};
  const double near = 1 + 10 + 80 * 0.5 + 1;
  const double copying = 80 * 0.25;
  const double far = 20 + copying + 1000 + 80 * 2 + copying + 20;
  const double far_reduced = far - copying + 80 * 0.125;
  CHECK(time_of("bcast/binomial", {0, 0}, 80, model) == Approx(near));
  CHECK(time_of("bcast/binomial", {0, 1}, 80, model) == Approx(far));
  // The second rank of each host waits for the NIC.
  CHECK(time_of("allreduce/recursive_doubling", {0, 0, 1, 1}, 80, model) ==
        Approx(near + 10 + far_reduced + 50 + 80 * 2));
  CHECK(time_of("allreduce/ring", {0, 1, 2, 3}, 320, model) == Approx(3 * far_reduced + 3 * far));
  // One rank's messages leave one by one, and arrive so.
  CHECK(time_of("fanout/flat", {0, 1, 2, 3}, 0, model) == Approx(2 * 50 + 20 + 1000 + 20));
  CHECK(time_of("gather/flat", {0, 1, 2, 3}, 80, model) == Approx(far + 2 * (50 + 80 * 2)));
  CHECK(time_of("allgather/ring", {0}, 80, model) == Approx(80 * 0.25));
}

TEST_CASE("a group that is optimized by sample costs what the closed form says") {
  constexpr int size = 2 * largest_optimized_group;
  const Survey made = survey_of("allreduce/recursive_doubling", {.size = size});
  CHECK(made.caveats.size() == 1);
  const Model copying{.inside = {.latency = 1}, .between = {}, .local = {.copy = 1000}};
  CHECK(predict(made.outline, {.count = 8}, copying, std::vector<int>(size)) ==
        Approx(std::bit_width(size - 1U)));
}

TEST_CASE("a group that is too large is refused") {
  CHECK_THROWS_WITH_AS(survey_of("allreduce/ring", {.size = 65536}), doctest::Contains("error[limit]"),
                       dsl::Error);
}

#ifdef TUTTI_HAS_VERBS
TEST_CASE("work requests are those that the verbs protocol posts") {
  constexpr int size = 4;
  const auto like_hardware = [](int, testing::strict::HostSpec& host, runtime::Settings&) {
    host.devices[0].ports[0].max_message_bytes = 1U << 30U;
    host.lock_limit.reset();
  };
  for (const char* name : {"allreduce/ring", "bcast/binomial", "allgather/bruck", "reduce/flat"}) {
    for (const std::uint64_t count : {1, 2048, 2049, 10'000, 150'000}) {
      INFO(std::string(name), " of ", count);
      std::vector<std::uint64_t> posted(size);
      testing::strict::expect_success(
          {.size = size, .customize = like_hardware}, [&](Communicator& group, testing::strict::Host&) {
            testing::TestCall call(group, catalog::builtin(name), {.count = count});
            // The rings grow in these.
            call.run();
            group.barrier();
            const runtime::Traffic before = api::Internals::traffic(group);
            call.run();
            const runtime::Traffic after = api::Internals::traffic(group);
            posted[group.rank()] =
                after.work_requests - before.work_requests - (after.credit_messages - before.credit_messages);
          });
      CHECK(counts_of(name, {.size = size}, count).work_requests == *std::ranges::max_element(posted));
    }
  }
}
#endif

}  // namespace
}  // namespace tutti::compiler
