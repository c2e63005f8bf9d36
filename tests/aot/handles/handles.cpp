// Compiled schedules through the public API. Every rank of a job of three runs this.
#include "handles.hpp"

#include <doctest/doctest.h>
#include <tutti/tutti.h>

#include <vector>

extern "C" tutti_status make_star_in_c(tutti_schedule** schedule);

namespace {

using tutti::Engine;

tutti::Communicator group_with(const tutti::Schedule& schedule) {
  static auto world = tutti::Communicator::from_launcher();
  REQUIRE(world.size() == 3);
  tutti::Communicator group = world.duplicate();
  group.use(schedule);
  return group;
}

Engine engine_of_a_sum(tutti::Communicator& group) {
  std::array value{group.rank() + 1};
  group.allreduce(value);
  CHECK(value[0] == group.size() * (group.size() + 1) / 2);
  return group.last_call().engine;
}

}  // namespace

TEST_CASE("the first call runs the compiled code, with the parameters and the proof that it was made with") {
  auto group = group_with(tutti::compiled::allreduce_star());
  CHECK(engine_of_a_sum(group) == Engine::aot);
  CHECK(group.last_call().parameters.find("hub=1%size") != std::string_view::npos);
  CHECK(group.last_call().proof == "verified when it was compiled");
  std::optional<tutti::Communicator> part = group.split(group.rank() / 2);
  CHECK((part && engine_of_a_sum(*part) == Engine::aot));
}

TEST_CASE("a started call with an operator that does not commute") {
  auto group = group_with(tutti::compiled::allreduce_star());
  std::array value{group.rank()};
  group.start().allreduce(value, tutti::noncommutative([](int, int right) { return right; })).wait();
  CHECK(value[0] == 2);
  CHECK(group.last_call().engine == Engine::aot);
}

TEST_CASE("uneven rows") {
  auto group = group_with(tutti::compiled::allgather_ring());
  const std::array<std::size_t, 3> counts{2, 0, 1};
  std::vector<int> all(3);
  group.allgatherv(std::vector(counts.at(group.rank()), group.rank() + 5), all, {counts});
  CHECK((all == std::vector{5, 5, 7}));
  CHECK(group.last_call().engine == Engine::aot);
}

TEST_CASE("other parameters are verified anew, and interpreted on the ranks that have no code for them") {
  auto alike = group_with(tutti::compiled::allreduce_star().with("relay", 2));
  CHECK(engine_of_a_sum(alike) == Engine::aot);
  CHECK(alike.last_call().proof != "verified when it was compiled");
  auto relayed = group_with(tutti::compiled::allreduce_star().with("relay", 1));
  CHECK(engine_of_a_sum(relayed) == (relayed.rank() == 2 ? Engine::aot : Engine::interpreter));
  auto broken = group_with(tutti::compiled::allreduce_star().with("hub", 3));
  CHECK_THROWS_AS(engine_of_a_sum(broken), tutti::Error);
}

TEST_CASE("C gets a schedule from a handle") {
  tutti_schedule* schedule = nullptr;
  CHECK(tutti_schedule_compiled(nullptr, &schedule) != TUTTI_SUCCESS);
  REQUIRE(make_star_in_c(&schedule) == TUTTI_SUCCESS);
  CHECK(tutti_schedule_kind(schedule) == TUTTI_ALLREDUCE);
  tutti_schedule_free(schedule);
}
