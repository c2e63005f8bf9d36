// What the engine `offload` computes, and that it needs no host for it.
#include <fmt/format.h>
#include <malloc.h>

#include <bit>
#include <list>
#include <random>
#include <tutti/operators.hpp>

#include "compiler/backends/tasks/tasks.hpp"
#include "compiler/catalog/catalog.hpp"
#include "tests/offload/support.hpp"
#include "tests/support/usage.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;

void run_if_it_applies(Communicator& group, const std::string& name, CallSpec spec) {
  spec.engine = Engine::offload;
  if (!dsl::traits(schedule(name).kind).rooted) spec.root = 0;
  if (applies(schedule(name), group, spec)) TestCall(group, schedule(name), spec).run();
}

/// Two ranks to a host, so that the schedules which look at hosts have something to do.
void on_two_per_host(int size, const Variables& variables, const std::function<void(Communicator&)>& body) {
  const auto outputs = run_local(size, variables, [&](int rank) {
    setenv("TUTTI_HOST", std::to_string(rank / 2).c_str(), 1);
    body(*join_job());
  });
  for (const std::string& output : outputs) CHECK(output == "");
}

bool has_thread_named(const std::string& name) {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string found;
    if (std::ifstream(thread.path() / "comm") >> found && found == name) return true;
  }
  return false;
}

/// Numbers of many magnitudes, whose sums round, with zeros, infinities and NaNs of both signs among them.
template <class Float, class Bits>
std::vector<Float> awkward_numbers(int rank, std::size_t count) {
  using Limits = std::numeric_limits<Float>;
  const Float with_payload = std::bit_cast<Float>(std::bit_cast<Bits>(Limits::quiet_NaN()) | 5);
  const std::array<Float, 6> special{
      0, 0, Limits::infinity(), with_payload, Limits::signaling_NaN(), Limits::denorm_min()};
  std::mt19937 random(rank);
  std::vector<Float> numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    const Float ordinary = std::ldexp(static_cast<Float>(random()), static_cast<int>(random() % 20) - 40);
    numbers[i] = i % 2 == 0 ? special[random() % special.size()] : ordinary;
    if (random() % 2 == 0) numbers[i] = -numbers[i];
  }
  return numbers;
}

template <class Float, class Bits>
void compare_bits(Communicator& offloaded, Communicator& on_host, Kind kind, Op op) {
  const std::size_t count = 1100;
  const std::vector<Float> input = awkward_numbers<Float, Bits>(offloaded.rank(), count * offloaded.size());
  std::array<std::vector<Float>, 2> outputs{std::vector<Float>(count), std::vector<Float>(count)};
  const Type type = sizeof(Float) == 4 ? Type::f32 : Type::f64;
  offloaded.run({kind, type, op, 0, input.data(), outputs[0].data(), count});
  on_host.run({kind, type, op, 0, input.data(), outputs[1].data(), count});
  require(
      offloaded.last_call().engine == Engine::offload && on_host.last_call().engine == Engine::interpreter,
      "the engines differ");
  require(std::ranges::equal(std::as_bytes(std::span(outputs[0])), std::as_bytes(std::span(outputs[1]))),
          fmt::format("{} gives the interpreter's bits", offloaded.last_call().schedule));
}

}  // namespace

TEST_SUITE_BEGIN("results");

TEST_CASE("every schedule of the library runs on sockets") {
  for (const int size : {2, 3, 4, 5}) {
    on_two_per_host(size, on_sockets, [&](Communicator& group) {
      for (const std::string& name : catalog::builtin_names()) {
        run_if_it_applies(group, name, {.count = 3, .type = Type::f32, .root = size - 1});
        run_if_it_applies(group, name, {.count = 1100, .type = Type::i64, .root = 1, .in_place = true});
        if (size == 3) run_if_it_applies(group, name, {.count = 0});
      }
    });
  }
}

TEST_CASE("every schedule of the library runs within the rules of cxi") {
  on_two_per_host(4, on_narrow, [](Communicator& group) {
    for (const std::string& name : catalog::builtin_names())
      run_if_it_applies(group, name, {.count = 5, .type = Type::f64, .root = 2});
    require(group.last_call().transports == "libfabric/narrow", "the narrow provider ran");
  });
}

TEST_CASE("steps that need the progress rule finish, with messages longer than a socket holds") {
  for (const int size : {1, 3}) {
    expect_silence(size, on_sockets, [](Communicator& group) {
      for (const std::string& name : case_names("good")) run_if_it_applies(group, name, {.count = 7});
      for (const std::string& name : case_names("progress")) run_if_it_applies(group, name, {.count = 70001});
      run_if_it_applies(group, "alltoall/direct", {.count = 1 << 20, .in_place = true});
    });
  }
}

TEST_CASE("every integer operator runs on every integer type") {
  expect_silence(3, on_sockets, [](Communicator& group) {
    for (int type = 0; type <= static_cast<int>(Type::u64); ++type) {
      for (int op = 0; op <= static_cast<int>(Op::bxor); ++op)
        run_if_it_applies(group, "scan/doubling",
                          {.count = 37, .type = static_cast<Type>(type), .op = static_cast<Op>(op)});
    }
  });
}

TEST_CASE("sums and products that round, and NaNs, have the interpreter's bits") {
  expect_silence(5, on_sockets, [](Communicator& group) {
    const auto allgather = [&](const void* mine, void* all, std::size_t bytes) {
      group.run({.kind = Kind::allgather, .input = mine, .output = all, .count = bytes});
    };
    Communicator on_host({group.rank(), group.size(), allgather},
                         Context({.settings = {{"TUTTI_ENGINE", "interpreter"}}}));
    for (const char* name : {"allreduce/ring", "allreduce/direct", "allreduce/recursive_doubling",
                             "reduce/flat", "reduce_scatter/circulant", "scan/doubling", "exscan/doubling"}) {
      const Schedule chosen = Schedule::load(name);
      group.use(chosen);
      on_host.use(chosen);
      compare_bits<float, std::uint32_t>(group, on_host, chosen.kind(), Op::sum);
      compare_bits<double, std::uint64_t>(group, on_host, chosen.kind(), Op::prod);
    }
  });
}

TEST_CASE("rows may be uneven, empty and in any order") {
  expect_silence(4, on_sockets, [](Communicator& group) {
    const int rank = group.rank();
    const std::vector<std::size_t> counts{2, 0, 1500, 1};
    const std::vector<std::ptrdiff_t> offsets{1503, 0, 2, 0};
    const Rows rows{counts, offsets};
    std::vector<int> all(1505, -1);
    group.allgatherv(std::vector<int>(counts[rank], rank), all, rows);
    require(all[0] == 3 && all[1] == -1 && all[2] == 2 && all[1501] == 2 && all[1502] == -1 && all[1504] == 0,
            "allgatherv is right");
    std::vector<int> own(counts[rank], -1);
    group.reduce_scatterv(all, rows, own);
    require(own == std::vector<int>(counts[rank], 4 * rank), "reduce_scatterv is right");
    group.scatterv(all, rank == 0 ? rows : Rows{}, own, 0);
    require(own == std::vector<int>(counts[rank], rank), "scatterv is right");
    std::vector<int> gathered(1505, -1);
    group.gatherv(own, gathered, rank == 1 ? rows : Rows{}, 1);
    require(rank != 1 || gathered == all, "gatherv is right");

    // Each rank has data only for the next, so it skips the one across.
    std::vector<std::size_t> sent(4);
    std::vector<std::size_t> received(4);
    const int previous = (rank + 3) % 4;
    sent[(rank + 1) % 4] = rank + 1;
    received[previous] = previous + 1;
    std::vector<int> arrived(previous + 1);
    group.alltoallv(std::vector<int>(rank + 1, rank), {sent}, arrived, {received});
    require(
        arrived == std::vector<int>(previous + 1, previous) && group.last_call().engine == Engine::offload,
        "alltoallv is right");
  });
}

TEST_CASE("calls finish while every rank sleeps") {
  // With the setting on, too, no call may need the progress thread.
  for (const char* progress_thread : {"0", "1"}) {
    const SharedMilestone turns;
    const SharedMilestone done;
    expect_silence(
        4, with(on_sockets, {{"TUTTI_PROGRESS_THREAD", progress_thread}}), [&](Communicator& world) {
          // One rank after the other makes a new communicator, and starts the first calls that it has ever
          // seen.
          turns->await(world.rank());
          Communicator group = world.duplicate();
          std::list<bench::Workload> workloads;
          std::vector<Request> requests;
          for (const Kind kind :
               {Kind::barrier, Kind::bcast, Kind::allgather, Kind::allreduce, Kind::barrier, Kind::bcast}) {
            workloads
                .emplace_back(bench::Problem{kind, Type::f32, Op::sum, kind == Kind::barrier ? 0U : 2000U, 4},
                              group.rank(), false, false)
                .refill();
            requests.push_back(group.start(workloads.back().call()));
          }
          turns->pass();
          // A group's calls run in their order, so the results of later calls show that the barriers are
          // over.
          await([&] {
            return std::ranges::all_of(workloads, [](const auto& each) { return each.count_wrong() == 0; });
          });
          done->meet(4);
          require(!has_thread_named("tutti-progress"), "there is no progress thread");
          require(std::ranges::all_of(requests, Internals::is_pending), "Tutti has not looked at the calls");
          for (Request& request : requests) request.wait();
        });
  }
}

TEST_CASE("a start posts the whole list, and a test reads one counter") {
  const SharedMilestone tested;
  expect_silence(2, on_narrow, [&](Communicator& group) {
    TestCall call(group, schedule("allreduce/ring"),
                  {.count = 8, .engine = Engine::offload, .persistent = true});
    const long before = count_in_narrow("narrow_tasks");
    if (group.rank() == 1) tested->await();
    call.start();
    const long posted = count_in_narrow("narrow_tasks") - before;
    require(posted == std::ssize(Internals::last_program(group).tasks()->tasks), "the whole list is posted");
    if (group.rank() == 0) {
      const long reads = count_in_narrow("narrow_reads");
      require(!call.request().test() && count_in_narrow("narrow_reads") == reads + 1,
              "a test reads one counter");
      tested->pass();
    }
    call.finish();
    require(count_in_narrow("narrow_tasks") - before == posted, "nothing is posted later");
  });
}

TEST_CASE("a persistent call stays right over 10,000 restarts, in flat memory") {
  expect_silence(2, on_sockets, [](Communicator& group) {
    TestCall call(group, schedule("allreduce/recursive_doubling"),
                  {.count = 9, .engine = Engine::offload, .persistent = true});
    const auto restart = [&](int times) {
      for (; times != 0; --times) {
        call.start();
        call.finish();
      }
      const auto heap = mallinfo2();
      long pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      return std::array<long, 3>{static_cast<long>(heap.uordblks + heap.hblkhd), pages, open_descriptors()};
    };
    const auto early = restart(500);
    const auto late = restart(10'000);
    // A leak of the smallest block in each call would be ten times as much.
    require(late[0] - early[0] < 32'000 && late[1] - early[1] < 100 && late[2] == early[2],
            fmt::format("memory is flat: from {} to {}", fmt::join(early, ", "), fmt::join(late, ", ")));
  });
}

TEST_CASE("communicators run their calls side by side, and leave nothing behind") {
  expect_silence(3, on_sockets, [](Communicator& world) {
    long descriptors = 0;
    for (int round = 0; round < 12; ++round) {
      std::array<Communicator, 2> groups{world.duplicate(), *world.split(0, -world.rank())};
      std::array<std::array<int, 1>, 2> sums{{{1}, {round}}};
      std::array<Request, 2> requests;
      for (const int i : {world.rank() % 2, 1 - world.rank() % 2})
        requests[i] = groups[i].start().allreduce(sums[i]);
      for (Request& request : requests) request.wait();
      require(sums[0][0] == 3 && sums[1][0] == 3 * round, "both sums are right");
      if (round == 1) descriptors = open_descriptors();
      // Connections come and go as peers open and close their ends. A port that stayed would add five.
      require(round < 2 || open_descriptors() < descriptors + 30, "descriptors are given back");
    }
  });
}

TEST_SUITE_END();

// This runs under isolated.sh.
TEST_CASE("a job spans hosts, over IPv4 and IPv6" * doctest::test_suite("hosts")) {
  const Network network(2);
  for (const char* master : {"10.9.0.1", "fd09::1"}) {
    std::list<Process> ranks;
    for (int rank = 0; rank < 3; ++rank) {
      ranks.emplace_back(with(on_sockets, job_at(master, 3)[rank]), [&] {
        network.enter(rank % 2);
        run_if_it_applies(*join_job(), "allreduce/ring", {.count = 5000, .type = Type::f32});
      });
    }
    for (Process& rank : ranks) CHECK_MESSAGE(rank.finish() == "", master);
  }
}

}  // namespace tutti::testing
