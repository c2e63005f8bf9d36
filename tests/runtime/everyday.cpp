// What programs do besides repeating one call: new counts, new rows, empty rows, and memory from the
// allocator.
#include <doctest/doctest.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <set>
#include <tutti/memory.hpp>

#include "tests/support/calls.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using Ints = std::vector<int>;
using Counts = std::vector<std::size_t>;
using RowLength = std::function<std::size_t(int from, int to)>;

bool all_are(const auto& values, int expected) {
  return std::ranges::all_of(values, [&](int value) { return value == expected; });
}

/// An alltoallv in which every element names its two ranks. Says whether the result is right.
bool exchange_rows(Communicator& group, const RowLength& length) {
  Counts sent;
  Counts received;
  Ints input;
  Ints expected;
  for (int peer = 0; peer < group.size(); ++peer) {
    input.insert(input.end(), sent.emplace_back(length(group.rank(), peer)), 100 * group.rank() + peer);
    expected.insert(expected.end(), received.emplace_back(length(peer, group.rank())),
                    100 * peer + group.rank());
  }
  Ints output(expected.size(), -1);
  const Rows input_rows{sent};
  const Rows output_rows{received};
  group.run({.kind = Kind::alltoall,
             .type = Type::i32,
             .input = input.data(),
             .output = output.data(),
             .input_rows = &input_rows,
             .output_rows = &output_rows});
  return output == expected;
}

std::uint64_t copied_bytes(const Communicator& group) {
  return Internals::traffic(group).shared_memory_bytes;
}

TEST_CASE("calls with ever new counts and rows are right, also when many are in flight") {
  for (const char* transport : {"shm", "tcp"}) {
    expect_success({3, {{"TUTTI_TRANSPORT", transport}}}, [](Communicator& group) {
      std::mt19937 random(1);
      const auto any_count = [&] {
        return random() % 3 == 0 ? 0 : random() % (std::size_t{1} << random() % 15);
      };
      for (int round = 0; round < 40; ++round) {
        Counts lengths(9);
        std::ranges::generate(lengths, any_count);
        CHECK(exchange_rows(group, [&](int from, int to) { return lengths[3 * from + to]; }));
        std::deque<std::pair<Ints, Request>> started;
        for (int call = 0; call < (round % 10 == 0 ? 20 : 2); ++call) {
          auto& [values, request] = started.emplace_back(Ints(any_count(), 2), Request{});
          request = group.start().allreduce(values);
        }
        Ints values(any_count(), group.rank());
        group.bcast(values, round % 3);
        CHECK(all_are(values, round % 3));
        CHECK(std::ranges::all_of(started, [](const auto& call) { return all_are(call.first, 6); }));
      }
    });
  }
}

/// An alltoallv whose rows lie at fixed offsets, with gaps between them.
struct SpacedRows {
  static constexpr std::size_t room = 5000;

  SpacedRows(const Communicator& group, const RowLength& length)
      : input(room * group.size()), output(input.size(), -1), expected(output) {
    for (int peer = 0; peer < group.size(); ++peer) {
      const auto offset = offsets.emplace_back(peer * room + length(peer, peer) % 7);
      std::fill_n(&input[offset], sent.emplace_back(length(group.rank(), peer)), 100 * group.rank() + peer);
      std::fill_n(&expected[offset], received.emplace_back(length(peer, group.rank())),
                  100 * peer + group.rank());
    }
    input_rows = {sent, offsets};
    output_rows = {received, offsets};
  }

  Call call() {
    return {.kind = Kind::alltoall,
            .type = Type::i32,
            .input = input.data(),
            .output = output.data(),
            .input_rows = &input_rows,
            .output_rows = &output_rows};
  }

  Ints input;
  Ints output;
  Ints expected;
  Counts sent;
  Counts received;
  std::vector<std::ptrdiff_t> offsets;
  Rows input_rows;
  Rows output_rows;
};

TEST_CASE("one alltoallv after the other is right, as rows become empty, long or the same again") {
  for (const char* transport : {"shm", "tcp"}) {
    expect_success({3, {{"TUTTI_TRANSPORT", transport}}}, [](Communicator& group) {
      std::mt19937 random(2);
      Counts lengths(9, 1);
      const auto length = [&](int from, int to) { return lengths[3 * from + to]; };
      for (int round = 0; round < 300; ++round) {
        if (round == 150) group.use(Schedule::load("alltoall/pairwise"));
        const std::array<std::size_t, 8> choices{0, 0, 1, 14, 15, 128, 129, round % 9 == 0 ? 4500U : 900U};
        for (auto changes = random() % 4; changes != 0; --changes)
          lengths[random() % 9] = choices[random() % 8];
        SpacedRows first(group, length);
        Request request = group.start(first.call());
        if (round % 5 != 0) request = {};
        lengths[random() % 9] = random() % 200;
        SpacedRows second(group, length);
        group.run(second.call());
        CHECK(first.output == first.expected);
        CHECK(second.output == second.expected);
      }
    });
  }
}

TEST_CASE("faulty rows are refused right after good ones") {
  expect_success({2}, [](Communicator& group) {
    std::size_t length = 10;
    const auto error_after = [&](const std::function<void(SpacedRows&, Call&)>& spoil) {
      SpacedRows rows(group, [own = ++length](int, int) { return own; });
      Call call = rows.call();
      group.run(call);
      spoil(rows, call);
      return error_of([&] { group.run(call); });
    };
    expect_words(error_after([](SpacedRows& rows, Call&) { rows.offsets = {0, 5}; }),
                 {"rows of the output overlap"});
    expect_words(error_after([](SpacedRows& rows, Call& call) { call.output = &rows.input[1]; }),
                 {"the output overlap"});
    expect_words(error_after([](SpacedRows&, Call& call) { call.input = nullptr; }), {"null"});
    expect_words(error_after([&](SpacedRows& rows, Call&) { --rows.sent[group.rank()]; }), {"own row"});
    expect_words(error_after([&](SpacedRows& rows, Call&) { rows.sent[1 - group.rank()] = SIZE_MAX; }),
                 {"limit"});
  });
}

TEST_CASE("new counts share one program for each rule, and a new communicator shares their plans") {
  const Folder folder;
  const std::string rules = folder.write("rules.toml", R"(format = 1
[[rule]]
min_bytes = 1000
max_bytes = 1100
schedule = "allreduce/ring"
[[rule]]
schedule = "allreduce/knomial")");
  expect_success({2, {{"TUTTI_RULES", rules}}}, [](Communicator& group) {
    std::set<const compiler::Program*> programs;
    for (std::size_t count = 1; count <= 400; ++count) {
      Ints values(count, 1);
      group.allreduce(values);
      CHECK(all_are(values, 2));
      CHECK(group.last_call().schedule ==
            (count >= 250 && count <= 275 ? "allreduce/ring" : "allreduce/knomial"));
      programs.insert(&Internals::last_program(group));
    }
    CHECK(programs.size() <= 3);
    Communicator copy = group.duplicate();
    copy.allreduce(Ints(399));
    CHECK(&Internals::last_program(copy).plan() == &Internals::last_program(group).plan());
  });
}

TEST_CASE("a halo exchange sends to its neighbours only, and has links to no others") {
  for (const char* transport : {"shm", "tcp"}) {
    expect_success({7, {{"TUTTI_TRANSPORT", transport}}}, [](Communicator& group) {
      for (const std::size_t length : {3, 40, 40}) {
        CHECK(exchange_rows(group, [&](int from, int to) {
          return (from + 1) % 7 == to || (to + 1) % 7 == from ? length : 0;
        }));
      }
      CHECK(Internals::transports(group).size() == 2);
      CHECK(Internals::traffic(group).messages == 6);
      CHECK(exchange_rows(group, [](int, int) { return 0; }));
      CHECK(Internals::traffic(group).messages == 6);
    });
  }
}

/// Rank 0 alone believes that the row from `from` to `to` holds anything.
void expect_error_about_empty_row(const char* transport, bool linked, int from, int to) {
  Milestone reported;
  const auto errors = run_ranks({3, {{"TUTTI_TRANSPORT", transport}}}, [&](Communicator& group) {
    if (linked) exchange_rows(group, [](int, int) { return 1; });
    const std::string error = error_of([&] {
      exchange_rows(group, [&](int a, int b) { return group.rank() == 0 && a == from && b == to ? 5 : 0; });
    });
    if (group.rank() != 0) return reported.await();
    reported.pass();
    throw std::runtime_error(error);
  });
  expect_words(errors[0], {"ranks disagree", "rank 1 has empty rows for rank 0"});
}

TEST_CASE("ranks that disagree about an empty row get an error in that very call") {
  // Each waits for the watchdog, so they run side by side.
  std::vector<std::jthread> runs;
  for (const char* transport : {"shm", "tcp"}) {
    for (const bool linked : {false, true}) {
      runs.emplace_back(expect_error_about_empty_row, transport, linked, 0, 1);
      runs.emplace_back(expect_error_about_empty_row, transport, linked, 1, 0);
    }
  }
}

TEST_CASE("sends of the same bytes share one copy, on every engine") {
  for (const Engine engine : {Engine::interpreter, Engine::jit}) {
    expect_success({5}, [&](Communicator& group) {
      for (const std::uint64_t count : {15, 1000, 4097, 200'000}) {
        TestCall call(group, schedule("allgather/direct"), {.count = count, .engine = engine});
        const std::uint64_t before = copied_bytes(group);
        call.run();
        call.run();
        // A last chunk that fits its flag's line takes no slot.
        CHECK(copied_bytes(group) - before == 2 * sizeof(int) * (count == 4097 ? 4096 : count));
      }
    });
  }
}

TEST_CASE("a receiver that is late holds up no other for good, though they share a copy") {
  Milestone others_done;
  expect_success({4}, [&](Communicator& group) {
    TestCall call(group, schedule("bcast/knomial"), {.count = 1 << 20, .parameters = {{"radix", "4"}}});
    for (int round = 0; round < 2; ++round) {
      if (group.rank() == 2) others_done.await(2 * round + 2);
      call.run();
      if (group.rank() % 2 == 1) others_done.pass();
    }
  });
}

TEST_CASE("peers read long messages straight from the allocator's memory") {
  expect_success({3}, [](Communicator& group) {
    // The second is longer than the first window on a peer's heap.
    for (const std::size_t count : {std::size_t{100'003}, std::size_t{3} << 20}) {
      const Vector<int> input(count, group.rank());
      Vector<int> output(count);
      group.use(Schedule::load("allreduce/direct"));
      const std::uint64_t before = copied_bytes(group);
      group.allreduce(input, output);
      CHECK(all_are(output, 3));
      group.bcast(output, 1);
      CHECK(copied_bytes(group) == before);
      group.use(Schedule::load("allreduce/recursive_doubling"));
      group.allreduce(output);
      CHECK(all_are(output, 9));
    }
  });
}

TEST_CASE("two ranks that reduce from each other's memory put every element in its place") {
  expect_success({2}, [](Communicator& group) {
    // Less than one slice, a slice and one element, and several slices.
    for (const std::size_t count : {8'193, 262'145, 700'001}) {
      Vector<int> input(count);
      Vector<int> output(count);
      std::iota(input.begin(), input.end(), group.rank());
      const std::uint64_t before = copied_bytes(group);
      group.allreduce(input, output);
      CHECK(copied_bytes(group) == before);
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < count; ++i) wrong += output[i] == static_cast<int>(2 * i + 1) ? 0 : 1;
      CHECK(wrong == 0);
    }
  });
}

TEST_CASE("the allocator's blocks never overlap, however they are freed and taken again") {
  std::mt19937 random(1);
  std::vector<std::span<char>> blocks(12);
  for (int round = 0; round < 400; ++round) {
    const std::size_t index = random() % blocks.size();
    const std::size_t bytes = std::size_t{10'000} << random() % 11;
    deallocate(blocks[index].data());
    blocks[index] = {static_cast<char*>(allocate(bytes)), bytes};
    for (std::size_t at = 0; at < bytes; at += bytes / 50) blocks[index][at] = static_cast<char>(index + 1);
    for (std::size_t other = 0; other < blocks.size(); ++other) {
      bool intact = true;
      for (std::size_t at = 0; at < blocks[other].size(); at += blocks[other].size() / 50)
        intact &= blocks[other][at] == static_cast<char>(other + 1);
      CHECK(intact);
    }
  }
  for (const std::span<char> block : blocks) deallocate(block.data());
  expect_words(error_of([] { deallocate(allocate(std::size_t{1} << 46)); }), {"out of memory"});
}

TEST_CASE("a rank that waits for a group that its peer freed long ago is told so") {
  Milestone reported;
  const auto errors = run_ranks({2}, [&](Communicator& group) {
    std::optional<Communicator> first = group.duplicate();
    first->barrier();
    if (group.rank() == 1) first.reset();
    for (int round = 0; round < 300; ++round) group.duplicate().barrier();
    if (group.rank() == 1) return reported.await();
    const std::string error = error_of([&] { first->barrier(); });
    reported.pass();
    throw std::runtime_error(error);
  });
  expect_words(errors[0], {"rank 1", "left the group"});
}

}  // namespace
}  // namespace tutti::testing
