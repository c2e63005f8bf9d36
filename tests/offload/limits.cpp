// What the engine `offload` refuses, and what it says when a peer fails.
#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>

#include "tests/offload/support.hpp"
#include "tests/support/usage.hpp"

namespace tutti::testing {
namespace {

const Variables preferring{{"TUTTI_ENGINE", "prefer-offload"}};

void require_words(const std::string& text, std::string_view words) {
  require(text.find(words) != std::string::npos, fmt::format("\"{}\" is in \"{}\"", words, text));
}

void sum_on(Communicator& group, Engine engine) {
  std::array value{1};
  group.allreduce(value);
  require(value[0] == group.size() && group.last_call().engine == engine,
          fmt::format("a sum runs on {}", name_of(engine)));
}

/// Demanded, the call is an error that leaves the group usable. Preferred, it runs on a host engine.
void require_refusal(Communicator& group, bool demanded, const std::string& name, const CallSpec& spec,
                     std::string_view why) {
  TestCall call(group, schedule(name), spec);
  if (demanded) return require_words(error_of([&] { call.run(); }), why);
  call.run();
  require_words(std::string{group.last_call().reason}, "not offloaded, since");
  require_words(std::string{group.last_call().reason}, why);
}

void for_both_wishes(int size, const Variables& variables,
                     const std::function<void(Communicator&, bool demanded)>& body) {
  expect_silence(size, variables, [&](Communicator& group) { body(group, true); });
  expect_silence(size, with(variables, preferring), [&](Communicator& group) { body(group, false); });
}

bool has_loaded_libfabric() {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find("libfabric") != std::string::npos;
}

}  // namespace

TEST_SUITE_BEGIN("limits");

TEST_CASE("operators and types that no atomic matches are refused") {
  for_both_wishes(3, on_sockets, [](Communicator& group, bool demanded) {
    const auto refuse = [&](Type type, Op op, std::string_view why) {
      require_refusal(group, demanded, "allreduce/ring", {.count = 5, .type = type, .op = op}, why);
      sum_on(group, Engine::offload);
    };
    refuse(Type::f32, Op::min, "NaN and signed zeros");
    refuse(Type::f64, Op::max, "NaN and signed zeros");
    refuse(Type::f32, Op::avg, "no atomic divides");
    refuse(Type::i32, Op::maxloc, "no atomic computes maxloc");
    refuse(Type::bf16, Op::sum, "can't defer the atomics for a sum of bf16");
    std::array value{2};
    const std::string error =
        error_of([&] { group.allreduce(value, commutative([](int a, int b) { return a * b; })); });
    require_words(demanded ? error : std::string{group.last_call().reason}, "a user's operator");
    require(value[0] == (demanded ? 2 : 8), "a refused call has no effect, and one on the host has");
  });
}

TEST_CASE("all ranks refuse a call that is too much for one of them") {
  for_both_wishes(
      4, with(on_narrow, {{"TUTTI_OFFLOAD_COUNTERS", "5"}}), [](Communicator& group, bool demanded) {
        // Only the root of a flat schedule has many peers, and only a rank that reduces has many atomics.
        require_refusal(group, demanded, "gather/flat", {.root = 2},
                        "too many counters: 7, and the limit is 5");
        require_refusal(group, demanded, "reduce/knomial", {.count = 300, .parameters = {{"radix", "2"}}},
                        "too many tasks: the limit is 256");
        TestCall(group, schedule("allreduce/ring"), {.count = 300, .engine = Engine::offload}).run();
      });
}

TEST_CASE("calls whose counts keep changing run where their reports say") {
  expect_silence(2, with(on_narrow, preferring), [](Communicator& group) {
    const auto check_engine = [&](bool offloaded, const std::function<void()>& call) {
      const long before = count_in_narrow("narrow_tasks");
      call();
      require((group.last_call().engine == Engine::offload) == offloaded, "the report names the engine");
      require((count_in_narrow("narrow_tasks") != before) == offloaded,
              "the provider has tasks if the report says so");
    };
    for (const std::size_t count : {3, 900, 4, 901, 901, 5, 5, 5, 902, 3}) {
      std::vector<int> data(2 * count, 1);
      std::vector<int> rows(2 * count);
      const std::vector<std::size_t> counts{count, count};
      check_engine(count < 900, [&] { group.allreduce(data); });
      check_engine(true, [&] { group.alltoallv(data, {counts}, rows, {counts}); });
      require(rows == std::vector<int>(2 * count, 2), "both calls are right");
    }
  });
}

TEST_CASE("a communicator can be aborted while its tasks run") {
  expect_silence(3, on_sockets, [](Communicator& world) {
    mallopt(M_MMAP_THRESHOLD, 1 << 17);
    for (int round = 0; round < 6; ++round) {
      Communicator group = world.duplicate();
      std::vector<int> data(300'000);
      const std::string error = error_of([&] {
        Request request = group.start().allreduce(data);
        std::this_thread::sleep_for(std::chrono::milliseconds{round});
        if (group.rank() == round % 3) group.abort("that will do");
        request.wait();
        group.barrier();
      });
      require_words(error, "that will do");
      // Memory this long goes back to the system, so a task that still used it would fault.
      data = std::vector<int>();
      sum_on(world, Engine::offload);
    }
  });
}

TEST_CASE("a provider is asked what it can defer") {
  for_both_wishes(2, with(on_narrow, {{"NARROW_LACKS", "atomics"}}), [](Communicator& group, bool demanded) {
    require_refusal(group, demanded, "allreduce/ring", {},
                    "the provider narrow can't defer the atomics for a sum of i32");
    TestCall(group, schedule("allgather/ring"), {.engine = Engine::offload}).run();
  });
  for (const std::string& output :
       run_job(2, with(on_narrow, {{"NARROW_LACKS", "writes"}}), [](Communicator&) {}))
    expect_words(output, {"offload was asked for, but the provider narrow can't run a task list"});
}

TEST_CASE("if one rank has no libfabric, all say so or all use the host") {
  const auto with_one_lacking = [](const Variables& variables) {
    return run_local(3, variables, [](int rank) {
      if (rank == 1) setenv("TUTTI_OFFLOAD_LIBRARY", "libabsent.so", 1);
      const auto group = join_job();
      sum_on(*group, Engine::interpreter);
      fmt::print("{}", group->last_call().reason);
    });
  };
  for (const std::string& output : with_one_lacking(on_sockets))
    expect_words(output, {"error:", "offload was asked for, but libfabric can't be loaded: libabsent.so"});
  for (const std::string& output : with_one_lacking(preferring))
    expect_words(output, {"not offloaded, since on rank 1, libfabric can't be loaded"});
  expect_words(run_job(1, with(on_sockets, {{"TUTTI_OFFLOAD_PROVIDER", "udp"}}), [](Communicator&) {})[0],
               {"libfabric has no provider named udp with deferred"});
}

TEST_CASE("all ranks must ask for offload, or none") {
  const auto outputs = run_local(2, on_sockets, [](int rank) {
    if (rank == 1) unsetenv("TUTTI_ENGINE");
    join_job();
  });
  for (const std::string& output : outputs)
    expect_words(output, {"rank 0 has TUTTI_ENGINE=offload, and rank 1 has a host engine"});
}

TEST_CASE("libfabric is loaded only when asked for, and takes no signal over") {
  for (const bool asked : {false, true}) {
    const auto outputs = run_local(2, asked ? on_sockets : Variables{}, [&](int) {
      std::signal(SIGTERM, SIG_IGN);
      sum_on(*join_job(), asked ? Engine::offload : Engine::interpreter);
      require(has_loaded_libfabric() == asked, "the library follows the setting");
      require(std::signal(SIGTERM, SIG_DFL) == SIG_IGN, "the handler is the application's");
    });
    for (const std::string& output : outputs) CHECK(output == "");
  }
}

TEST_CASE("calls that have no room for their triggers wait for the earlier ones") {
  const SharedMilestone started;
  expect_silence(2, with(on_narrow, preferring), [&](Communicator& group) {
    if (group.rank() == 1) started->await();
    std::vector<std::vector<int>> sums(12, std::vector<int>(100, 1));
    std::array most{static_cast<float>(group.rank())};
    std::vector<Request> requests;
    for (std::vector<int>& sum : sums) {
      requests.push_back(group.start().allreduce(sum));
      // One call on the host, among the others.
      if (requests.size() == 8) requests.push_back(group.start().allreduce(most, Op::max));
    }
    started->pass();
    for (Request& request : requests) request.wait();
    require(most[0] == 1 && sums == std::vector(12, std::vector<int>(100, 2)), "all results are right");
  });
}

TEST_CASE("communicators that hold each other's triggers fail, and do not hang") {
  const auto outputs = run_job(2, on_narrow, [](Communicator& world) {
    std::array<Communicator, 2> groups{world.duplicate(), world.duplicate()};
    std::vector<std::vector<int>> sums(2, std::vector<int>(200));
    std::vector<Request> requests;
    for (const int i : {world.rank(), 1 - world.rank()}) {
      groups[i].use(Schedule::load("allreduce/recursive_doubling"));
      requests.push_back(groups[i].start().allreduce(sums[i]));
    }
    for (Request& request : requests) request.wait();
  });
  for (const std::string& output : outputs)
    expect_words(output, {"calls on other communicators hold too many", "TUTTI_OFFLOAD_TASKS"});
}

TEST_CASE("running out of descriptors is an error that says so") {
  const auto outputs = run_job(3, on_sockets, [](Communicator& world) {
    const rlimit few{100, 100};
    setrlimit(RLIMIT_NOFILE, &few);
    for (std::vector<Communicator> groups;;) groups.emplace_back(world.duplicate()).barrier();
  });
  for (const std::string& output : outputs) expect_words(output, {"too few descriptors", "ulimit -n"});
}

TEST_CASE("descriptors are set aside for the persistent calls that have not run yet") {
  const auto outputs = run_job(8, on_sockets, [](Communicator& world) {
    const rlimit few{200, 200};
    setrlimit(RLIMIT_NOFILE, &few);
    const std::vector<int> in(8);
    std::vector<int> out(8);
    std::vector<Persistent> calls;
    for (int made = 0; made < 16; ++made) {
      Communicator group = world.duplicate();
      group.use(Schedule::load("alltoall/direct"));
      calls.push_back(group.persistent().alltoall(in, out));
    }
    for (Persistent& call : calls) call.run();
  });
  for (const std::string& output : outputs) expect_words(output, {"too few descriptors", "ulimit -n"});
}

TEST_CASE("ranks that disagree get the usual error, and no data") {
  expect_silence(3, on_sockets, [](Communicator& world) {
    const int rank = world.rank();
    const auto disagree = [&](std::string_view words, const std::function<void(Communicator&)>& call) {
      Communicator group = world.duplicate();
      sum_on(group, Engine::offload);
      require_words(error_of([&] {
                      call(group);
                      group.barrier();
                    }),
                    words);
      // The failure is that communicator's alone.
      sum_on(world, Engine::offload);
    };
    std::vector<int> data(8, rank);
    const std::string usual = "ranks disagree on call 1";
    disagree(usual, [&](Communicator& group) { group.bcast(std::span(data).first(rank == 0 ? 8 : 4), 0); });
    require(data == std::vector<int>(8, rank), "no data has arrived");
    disagree(usual, [&](Communicator& group) { group.allreduce(data, rank == 1 ? Op::max : Op::sum); });
    disagree(usual, [&](Communicator& group) { group.bcast(data, rank); });
    disagree(usual, [&](Communicator& group) { rank == 2 ? group.barrier() : group.allreduce(data); });
    disagree("not with this length", [&](Communicator& group) {
      const std::vector<std::size_t> counts{1, 2, 2};
      group.gatherv(std::vector<int>(rank + 1), data, rank == 0 ? Rows{counts} : Rows{}, 0);
    });
  });
}

TEST_CASE("a peer that dies or leaves gives the usual error") {
  for (const bool is_linked : {false, true}) {
    const auto outputs = run_job(3, on_sockets, [&](Communicator& group) {
      // The launcher would end the others before they could tell.
      std::signal(SIGTERM, SIG_IGN);
      if (is_linked) sum_on(group, Engine::offload);
      if (group.rank() == 1) std::raise(SIGKILL);
      for (;;) sum_on(group, Engine::offload);
    });
    for (const int rank : {0, 2}) expect_words(outputs[rank], {"rank 1 (pid", "died"});
  }
  const auto outputs = run_job(2, on_sockets, [](Communicator& group) {
    for (int call = 0; call <= group.rank(); ++call) sum_on(group, Engine::offload);
  });
  CHECK(outputs[0] == "");
  expect_words(outputs[1], {"rank 0 (pid", "left the group after 1 calls"});
}

TEST_CASE("a call that times out names its line, and leaves the buffers alone from then on") {
  const SharedMilestone steps;
  const auto outputs = run_job(2, with(on_sockets, {{"TUTTI_TIMEOUT", "1"}}), [&](Communicator& group) {
    group.use(Schedule::load("bcast/binomial"));
    std::vector<int> data(1000, group.rank());
    if (group.rank() == 0) steps->await();
    fmt::print("{}", error_of([&] { group.bcast(data, 0); }));
    steps->meet(2);
    require(data == std::vector<int>(1000, group.rank()), "nothing arrives after the failure");
  });
  for (const std::string& output : outputs) {
    expect_words(output, {"timed out", "to receive from rank 0 over libfabric at "});
    CHECK(output.find("error:") == std::string::npos);
  }
}

TEST_SUITE_END();

}  // namespace tutti::testing
