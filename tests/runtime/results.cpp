// Right results from the language's cases and the library, on the transports that need no device.
#include <doctest/doctest.h>

#include <mutex>
#include <set>

#include "compiler/catalog/catalog.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

constexpr std::array engines{Engine::interpreter, Engine::jit, Engine::aot};

std::vector<std::string> all_cases() {
  std::vector<std::string> names = case_names("good");
  for (std::string& name : case_names("progress")) names.push_back(std::move(name));
  return names;
}

/// The count that makes the longer buffer about `bytes` long, and that no number of pieces up to 8 divides.
std::uint64_t odd_count(const dsl::Definition& definition, int size, std::uint64_t bytes) {
  const dsl::KindTraits& kind = dsl::traits(definition.kind);
  const auto rows =
      std::max({dsl::row_count(kind.input, size), dsl::row_count(kind.output, size), std::int64_t{1}});
  return bytes / sizeof(std::int32_t) / rows / 840 * 840 + 841;
}

/// A `require` may refuse a group, and the schedule is then passed over. This fails the test if that happened
/// in every group, so that the schedule never ran.
class Coverage {
 public:
  ~Coverage() {
    for (const std::string& name : refused_) CHECK_MESSAGE(accepted_.contains(name), name, " never ran");
  }

  bool admits(const dsl::Definition& definition, const Communicator& group) {
    const bool accepted = applies(definition, group);
    const std::lock_guard lock(mutex_);
    (accepted ? accepted_ : refused_).insert(catalog::full_name(definition));
    return accepted;
  }

 private:
  std::mutex mutex_;
  std::set<std::string> accepted_;
  std::set<std::string> refused_;
};

void run_twice(Communicator& group, const dsl::Definition& definition, CallSpec spec) {
  spec.root = dsl::traits(definition.kind).rooted ? spec.root % group.size() : 0;
  spec.engines_differ = true;
  TestCall call(group, definition, spec);
  call.run();
  call.run();
}

TEST_CASE("the cases give right results with every engine, in place and not" * doctest::test_suite("slow")) {
  Coverage coverage;
  for (const int size : {1, 2, 3, 4, 7, 8}) {
    expect_success({size}, [&](Communicator& group) {
      for (const std::string& name : all_cases()) {
        const dsl::Definition& definition = schedule(name);
        if (!coverage.admits(definition, group)) continue;
        for (const Engine engine : engines) {
          for (const bool in_place : {false, true}) {
            for (const std::uint64_t count :
                 {std::uint64_t{0}, std::uint64_t{3}, odd_count(definition, size, 600 << 10)}) {
              run_twice(group, definition,
                        {.count = count, .root = 1, .in_place = in_place, .engine = engine});
            }
          }
        }
      }
    });
  }
}

TEST_CASE("the cases give right results with 16 MiB" * doctest::test_suite("slow")) {
  Coverage coverage;
  for (const int size : {1, 2, 3, 4, 7, 8}) {
    expect_success({size}, [&](Communicator& group) {
      for (const std::string& name : all_cases()) {
        const dsl::Definition& definition = schedule(name);
        if (!coverage.admits(definition, group)) continue;
        // Each rank takes every engine in place and not, and never in step with its neighbours.
        for (int turn = group.rank(); turn < group.rank() + 6; ++turn) {
          const Engine engine = engines[turn % engines.size()];
          TestCall(group, definition,
                   {.count = odd_count(definition, size, 16 << 20),
                    .in_place = turn % 2 == 0,
                    .engine = engine,
                    .engines_differ = true})
              .run();
        }
      }
    });
  }
}

TEST_CASE("the cases give right results over TCP, and across hosts, with ranks on different engines") {
  Coverage coverage;
  for (const int size : {2, 3, 4, 5}) {
    const auto on_three_hosts = [](int rank, runtime::Settings& settings, auto&) {
      settings.set("TUTTI_HOST", std::to_string((rank + 1) / 2));
    };
    expect_success(
        {size, {{"TUTTI_TRANSPORT", size == 5 ? "shm,tcp" : "tcp"}}, on_three_hosts},
        [&](Communicator& group) {
          const Engine engine = engines[(group.rank() + size) % engines.size()];
          for (const std::string& name : all_cases()) {
            const dsl::Definition& definition = schedule(name);
            if (!coverage.admits(definition, group)) continue;
            run_twice(group, definition, {.count = 3, .engine = engine});
            for (const std::uint64_t count :
                 {std::uint64_t{0}, odd_count(definition, size, 0), odd_count(definition, size, 900 << 10)}) {
              for (const int turn : {0, 1})
                run_twice(group, definition,
                          {.count = count, .root = turn, .in_place = (group.rank() + turn) % 2 == 0});
            }
          }
        });
  }
}

TEST_CASE("every schedule of the library gives right results") {
  Coverage coverage;
  for (const int size : {2, 5, 8}) {
    expect_success(
        {size, {{"TUTTI_CHUNK_BYTES", "256"}, {"TUTTI_SINGLE_COPY_BYTES", "2K"}}}, [&](Communicator& group) {
          for (const std::string& name : catalog::builtin_names()) {
            if (!coverage.admits(schedule(name), group)) continue;
            const Engine engine = size == 8 && group.rank() == 2 ? Engine::jit : Engine::interpreter;
            run_twice(group, schedule(name), {.count = 5, .root = 3, .engine = engine});
            for (const int turn : {0, 1})
              run_twice(group, schedule(name),
                        {.count = 1003, .root = turn * (size - 1), .in_place = turn == 1});
          }
        });
  }
}

TEST_CASE("one credit and tiny chunks keep the progress rule") {
  Coverage coverage;
  for (const auto& [transport, size] : {std::pair{"shm", 3}, {"tcp", 3}, {"shm", 4}}) {
    const Job job{size,
                  {{"TUTTI_TRANSPORT", transport}, {"TUTTI_CREDITS", "1"}, {"TUTTI_CHUNK_BYTES", "64"}}};
    expect_success(job, [&](Communicator& group) {
      for (const std::string& name : all_cases()) {
        if (!coverage.admits(schedule(name), group)) continue;
        for (const bool in_place : {false, true})
          run_twice(group, schedule(name), {.count = 301, .in_place = in_place});
      }
      for (const std::string& name : case_names("progress")) {
        if (!coverage.admits(schedule(name), group)) continue;
        for (const Engine engine : engines) run_twice(group, schedule(name), {.count = 3, .engine = engine});
      }
    });
  }
}

TEST_CASE("a call may block, be started or persist, on ordinary or stable memory and on every engine") {
  expect_success({3}, [](Communicator& group) {
    for (const Engine engine : engines) {
      for (const bool persistent : {false, true}) {
        for (const bool stable : {false, true}) {
          for (const std::uint64_t count : {3, 70'001}) {
            TestCall call(group, schedule("allreduce_ring"),
                          {.count = count, .engine = engine, .stable = stable, .persistent = persistent});
            call.run();
            call.start();
            call.finish();
          }
        }
      }
    }
  });
}

TEST_CASE("messages longer than any socket buffer keep the progress rule") {
  expect_success({3, {{"TUTTI_TRANSPORT", "tcp"}}}, [&](Communicator& group) {
    for (const std::string& name : case_names("progress"))
      TestCall(group, schedule(name), {.count = 4 << 20}).run();
  });
}

TEST_CASE("counters that start just below their wrap change nothing") {
  const auto near_wrap = [](int, auto&, runtime::Endpoint::Options& options) {
    options.first_sequence = 0xffffffff - 40;
  };
  expect_success({2, {{"TUTTI_CHUNK_BYTES", "64"}}, near_wrap}, [](Communicator& group) {
    TestCall short_call(group, schedule("allreduce/recursive_doubling"),
                        {.engine = engines[group.rank()], .engines_differ = true});
    TestCall long_call(group, schedule("bcast/binomial"), {.count = 100});
    for (int call = 0; call < 300; ++call) (call % 5 == 0 ? long_call : short_call).run();
  });
}

TEST_CASE("a bcast of size + 1 elements arrives from every root") {
  for (const int size : {3, 5, 6, 7}) {
    expect_success({size}, [&](Communicator& group) {
      for (const char* name : {"bcast/scatter_allgather", "bcast/chain", "bcast/binomial"}) {
        for (int root = 0; root < size; ++root)
          run_twice(group, schedule(name), {.count = size + 1U, .type = Type::u8, .root = root});
      }
    });
  }
}

TEST_CASE("a bcast of more than 2 GiB arrives whole" * doctest::test_suite("slow")) {
  expect_success({2}, [](Communicator& group) {
    TestCall(group, schedule("bcast/binomial"), {.count = (std::uint64_t{1} << 28) + 3, .type = Type::u64})
        .run();
  });
}

}  // namespace
}  // namespace tutti::testing
