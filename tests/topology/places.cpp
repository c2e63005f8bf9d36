// Finding where ranks run, on hwloc's synthetic machines, and what schedules then see.
#include <doctest/doctest.h>
#include <fmt/format.h>
#include <sched.h>

#include <cstddef>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tutti/tutti.hpp>
#include <utility>
#include <vector>

#include "runtime/topology/place_table.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using compiler::unknown_place;
using runtime::CpuSet;
using runtime::PlaceInHost;
using Names = std::map<std::string, std::string>;

/// Sets a variable of the environment for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) { setenv(name, value.c_str(), 1); }
  ~Variable() { unsetenv(name_); }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

 private:
  const char* name_;
};

CpuSet cpus(std::initializer_list<std::size_t> numbers) {
  CpuSet set;
  for (const std::size_t cpu : numbers) set.set(cpu);
  return set;
}

PlaceInHost place_on(const std::string& machine, const CpuSet& binding) {
  const Variable synthetic("HWLOC_SYNTHETIC", machine);
  return runtime::discover_places({&binding, 1}).front();
}

/// Two CPUs that this process may use.
std::vector<int> two_cpus() {
  const CpuSet allowed = runtime::own_cpus();
  std::vector<int> found;
  for (int cpu = 0; cpu < std::ssize(allowed) && found.size() < 2; ++cpu) {
    if (allowed[cpu]) found.push_back(cpu);
  }
  REQUIRE_MESSAGE(found.size() == 2, "this test binds ranks to two different CPUs");
  return found;
}

std::string a_socket_for_each(const std::vector<int>& numbers) {
  return fmt::format("package:2 [numa] l3:1 pu:1(indexes={})", fmt::join(numbers, ","));
}

/// `prepare` runs on each rank's thread before the group forms, and gives its settings.
void on_placed_ranks(int size, const std::function<Names(int rank)>& prepare,
                     const std::function<void(Communicator&)>& body) {
  std::vector<std::optional<Context>> contexts(size);
  const auto errors = run_bootstrapped(size, [&](const runtime::Bootstrap& bootstrap) {
    Names settings = prepare(bootstrap.rank);
    settings.insert({{"TUTTI_TIMEOUT", "60"}, {"TUTTI_ENGINE", "interpreter"}});
    const Context& context = contexts[bootstrap.rank].emplace(Context::Options{.settings = settings});
    Communicator world({bootstrap.rank, size, bootstrap.allgather}, context);
    body(world);
  });
  for (const std::string& error : errors) CHECK(error == "");
}

/// Throws unless a schedule finds the condition true on this communicator.
void require_of_schedule(Communicator& group, const std::string& condition) {
  group.use(Schedule::parse(
      fmt::format(R"(use "exchanges.tutti"  barrier probe {{ require {}  disseminate(2) }})", condition)));
  group.barrier();
}

TEST_CASE("a rank is in the socket, NUMA node and last-level cache that hold all its CPUs") {
  const std::string machine = "package:2 group:2 [numa] l3:2 l2:40 pu:2";
  CHECK(place_on(machine, cpus({0})) == PlaceInHost{0, 0, 0});
  CHECK(place_on(machine, cpus({560, 639})) == PlaceInHost{1, 3, 7});
  CHECK(place_on(machine, cpus({160, 240})) == PlaceInHost{0, 1, unknown_place});
  CHECK(place_on(machine, cpus({320, 480})) == PlaceInHost{1, unknown_place, unknown_place});
  CHECK(place_on(machine, cpus({0, 320})) == PlaceInHost{});
  CHECK(place_on(machine, cpus({640})) == PlaceInHost{});
}

TEST_CASE("a machine may lack levels, number its CPUs across sockets, and have memory that all share") {
  CHECK(place_on("package:2 l2:2 pu:1", cpus({3})) == PlaceInHost{1, 0, 3});
  CHECK(place_on("pu:4", cpus({3})) == PlaceInHost{unknown_place, 0, unknown_place});
  CHECK(place_on("package:2 pu:2(indexes=0,2,1,3)", cpus({1, 3})).socket == 1);
  const std::string expanded = "[numa] package:2 [numa] pu:2";
  CHECK(place_on(expanded, cpus({0})).numa_node != place_on(expanded, cpus({2})).numa_node);
}

TEST_CASE("Slurm names the leaf switch, unless a setting does") {
  runtime::Settings settings;
  const auto leaf = [&](const char* address, const char* pattern) {
    const Variable path("SLURM_TOPOLOGY_ADDR", address);
    const Variable meaning("SLURM_TOPOLOGY_ADDR_PATTERN", pattern);
    return runtime::stated_place(settings).leaf_switch;
  };
  const char* const two_levels = "switch.switch.node";
  CHECK(leaf("top.a.n1", two_levels) != unknown_place);
  CHECK(leaf("top.a.n1", two_levels) == leaf("top.a.n2.example", two_levels));
  CHECK(leaf("top.a.n1", two_levels) != leaf("top.b.n1", two_levels));
  CHECK(leaf("b1.n1", "block.node") == leaf("b1.n2", "block.node"));
  CHECK(leaf("n1.example", "node") == unknown_place);
  CHECK(leaf("..n1", two_levels) == unknown_place);
  CHECK(leaf("n1", two_levels) == unknown_place);
  settings.set("TUTTI_SWITCH", "rack 7");
  CHECK(leaf("top.a.n1", two_levels) == leaf("top.b.n1", two_levels));
}

TEST_CASE("a place can be stated, and a senseless one fails every rank") {
  runtime::Settings settings;
  settings.set("TUTTI_PLACE", "1..12");
  CHECK(runtime::stated_place(settings).in_host == PlaceInHost{1, unknown_place, 12});
  for (const char* text : {"a", "-1", "1.2.3.4", "1,2", "99999999999"}) {
    const auto on_rank_1 = [&](int rank, runtime::Settings& own, auto&) {
      own.set("TUTTI_PLACE", rank == 1 ? text : "");
    };
    for (const std::string& error : run_ranks({2, {}, on_rank_1}, [](Communicator&) {}))
      CHECK(error.find("it takes SOCKET.NUMA_NODE.CACHE") != std::string::npos);
  }
}

TEST_CASE("schedules see where ranks are bound, in a part of the group too") {
  const std::vector<int> two = two_cpus();
  const Variable synthetic("HWLOC_SYNTHETIC", a_socket_for_each(two));
  const auto bind_in_turn = [&](int rank) {
    bind_thread(two[rank % 2]);
    return Names{};
  };
  on_placed_ranks(5, bind_in_turn, [](Communicator& world) {
    require_of_schedule(world,
                        "sockets() == [[0, 2, 4], [1, 3]] and caches() == sockets() and switches() == hosts");
    std::optional<Communicator> part = world.split(world.rank() == 2 ? -1 : 0, -world.rank());
    if (part) require_of_schedule(*part, "numa_nodes() == [[0, 3], [1, 2]]");
  });
  const auto leave_one_unbound = [&](int rank) { return rank == 2 ? Names{} : bind_in_turn(rank); };
  on_placed_ranks(3, leave_one_unbound,
                  [](Communicator& world) { require_of_schedule(world, "caches() == hosts"); });
}

TEST_CASE("on one machine hwloc is asked only when a schedule needs it, and across machines at once") {
  const std::vector<int> two = two_cpus();
  for (const bool two_machines : {false, true}) {
    std::optional<Variable> synthetic(std::in_place, "HWLOC_SYNTHETIC", a_socket_for_each(two));
    std::vector<runtime::Members> members(4);
    const auto errors = run_bootstrapped(4, [&](runtime::Bootstrap bootstrap) {
      bind_thread(two[bootstrap.rank % 2]);
      // The first exchange begins with a contact, in which ranks 2 and 3 get another machine.
      bootstrap.allgather = [&, exchange = bootstrap.allgather, is_first = true](const void* mine, void* all,
                                                                                 std::size_t bytes) mutable {
        exchange(mine, all, bytes);
        if (!std::exchange(is_first, false) || !two_machines) return;
        for (const std::size_t rank : {2, 3})
          static_cast<std::byte*>(all)[rank * bytes + offsetof(runtime::Contact, machine)] ^= std::byte{1};
      };
      members[bootstrap.rank] = runtime::form_group(bootstrap, [] {
                                  runtime::Settings settings;
                                  settings.set("TUTTI_INTERFACE", "lo");
                                  return runtime::Setup{std::make_shared<runtime::Endpoint>(
                                      settings, runtime::Endpoint::Options{})};
                                })->members();
    });
    REQUIRE(errors == std::vector<std::string>(4));
    // The answer tells whether the question came before this change of the machine, or after it.
    synthetic.emplace("HWLOC_SYNTHETIC", fmt::format("package:1 pu:2(indexes={})", fmt::join(two, ",")));
    for (const runtime::Members& own : members)
      CHECK(own.place_table->levels_of({}).sockets ==
            (two_machines ? std::vector{0, 1, 0, 1} : std::vector{0, 0, 0, 0}));
  }
}

TEST_CASE("the schedules that follow every level give right results") {
  const auto deep_machine = [](int rank) {
    return Names{{"TUTTI_SWITCH", std::to_string(rank % 3 / 2)},
                 {"TUTTI_HOST", std::to_string(rank % 3)},
                 {"TUTTI_PLACE", fmt::format("{}.0.{}", rank / 6, rank / 3 % 2)},
                 {"TUTTI_TRANSPORT", "shm,tcp"},
                 {"TUTTI_SCHEDULE", "allreduce/by_level,bcast/by_level"}};
  };
  on_placed_ranks(10, deep_machine, [](Communicator& world) {
    require_of_schedule(world,
                        "switches()[1] == [2, 5, 8] and sockets()[0] == [0, 3] and len(caches()) == size");
    std::vector<int> values(100, world.rank());
    world.allreduce(values);
    CHECK(values == std::vector<int>(100, 45));
    CHECK(world.last_call().schedule == "allreduce/by_level");
    values.assign(100, world.rank());
    world.bcast(values, 7);
    CHECK(values == std::vector<int>(100, 7));
  });
}

}  // namespace
}  // namespace tutti::testing
