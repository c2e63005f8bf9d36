// The results of calls, and the checks on their arguments.
#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/catalog/catalog.hpp"
#include "runtime/select/knowledge.hpp"
#include "tests/api/support.hpp"
#include "tools/command/bench/workload.hpp"

namespace tutti::testing {
namespace {

using Ints = std::vector<int>;
using Counts = std::vector<std::size_t>;
using Offsets = std::vector<std::ptrdiff_t>;

void run_in_every_manner(Communicator& world, const bench::Problem& problem, bool in_place) {
  bench::Workload data(problem, world.rank(), in_place, false);
  const Call call{static_cast<Kind>(problem.kind),
                  problem.type,
                  problem.op,
                  problem.root,
                  data.input(),
                  data.output(),
                  problem.count};
  const auto check = [&](const auto& perform) {
    data.refill();
    perform();
    CHECK_MESSAGE(data.count_wrong() == 0, std::string{world.last_call().schedule}, " of ", problem.count);
  };
  for (int round = 0; round < 3; ++round) check([&] { world.run(call); });
  check([&] { world.start(call).wait(); });
  Persistent persistent = world.persistent(call);
  check([&] { persistent.run(); });
  check([&] {
    persistent.start();
    persistent.wait();
  });
}

TEST_CASE("every kind is right in every manner, in place or not") {
  for (const int size : {1, 2, 5}) {
    on_ranks(size, [](Communicator& world) {
      for (std::size_t kind = 0; kind < dsl::kind_traits.size(); ++kind) {
        for (const std::size_t count : {0, 1, 6, 2100}) {
          const int root = static_cast<int>(count) % world.size();
          const bench::Problem problem{
              static_cast<dsl::Kind>(kind), Type::f64, Op::sum, count, world.size(), root};
          run_in_every_manner(world, problem, false);
          run_in_every_manner(world, problem, world.rank() != 2);
        }
      }
    });
  }
}

TEST_CASE("an average divides by the ranks that are in each result") {
  on_ranks(3, [](Communicator& world) {
    using enum dsl::Kind;
    for (const dsl::Kind kind : {reduce, allreduce, scan, exscan, reduce_scatter}) {
      for (const Type type : {Type::i16, Type::bf16, Type::f32}) {
        for (const std::size_t count : {0, 11, 5000})
          run_in_every_manner(world, {kind, type, Op::avg, count, world.size(), 1}, world.rank() != 2);
      }
    }
    const Counts counts{1, 0, 2};
    std::vector<double> mine(counts[world.rank()]);
    world.reduce_scatterv(std::vector<double>(3, world.rank()), Rows{counts}, mine, Op::avg);
    CHECK(mine == std::vector<double>(mine.size(), 1));
  });
}

TEST_CASE("the typed calls take arrays, vectors and spans") {
  on_ranks(3, [](Communicator& world) {
    const int rank = world.rank();
    const int mine[] = {rank + 1};
    const Ints rows{rank, 10 + rank, 20 + rank};
    Ints one(1, -1);
    Ints all(3);
    Ints none;
    world.barrier();
    world.fanin(1);
    world.fanout(2);
    world.exscan(mine, one);
    CHECK(one[0] == Ints{-1, 1, 3}[rank]);
    world.scan(mine, one, Op::prod);
    CHECK(one[0] == Ints{1, 2, 6}[rank]);
    world.bcast(std::span{one}, 1);
    CHECK(one[0] == 2);
    world.reduce(mine, rank == 2 ? one : none, Op::max, 2);
    CHECK(one[0] == (rank == 2 ? 3 : 2));
    world.gather(mine, rank == 1 ? all : none, 1);
    CHECK(all == (rank == 1 ? Ints{1, 2, 3} : Ints(3)));
    world.scatter(rank == 1 ? rows : none, one, 1);
    CHECK(one[0] == 10 * rank + 1);
    world.reduce_scatter(rows, one);
    CHECK(one[0] == 30 * rank + 3);
    world.alltoall(rows, all);
    CHECK(all == Ints{10 * rank, 10 * rank + 1, 10 * rank + 2});
    world.allgather(std::span{all}.subspan(rank, 1), all);
    CHECK(all == Ints{0, 11, 22});
    world.reduce_scatter(all, std::span{all}.first(1));
    CHECK(all[0] == 33 * rank);
    Located<float> best[] = {{rank == 0 ? 2.0F : 1.0F, rank}};
    world.allreduce(best, Op::minloc);
    CHECK(best[0].index == 1);
    std::uint8_t small[] = {rank == 0 ? std::uint8_t{0} : std::uint8_t{255}};
    world.allreduce(small, Op::min);
    CHECK(small[0] == 0);
  });
}

TEST_CASE("an operator that is not commutative gets its operands in rank order") {
  for (const int size : {3, 6, 9}) {
    on_ranks(size, [](Communicator& world) {
      const auto digits = [](int ranks) { return std::stoull("0" + std::string("123456789", ranks)); };
      for (const std::size_t count : {1, 9000}) {
        const std::vector<Digits> mine(count * world.size(), {world.rank() + 1U, 10});
        const auto row = std::span{mine}.first(count);
        std::vector<Digits> result(count);
        world.allreduce(row, result, noncommutative(append));
        CHECK(result.back().value == digits(world.size()));
        world.scan(row, result, noncommutative(append));
        CHECK(result.back().value == digits(world.rank() + 1));
        world.reduce(row, result, noncommutative(append), 1);
        if (world.rank() == 1) CHECK(result.back().value == digits(world.size()));
        world.reduce_scatter(mine, result, noncommutative(append));
        CHECK(result.front().value == digits(world.size()));
      }
    });
  }
}

int larger(int left, int right) { return std::max(left, right); }

TEST_CASE("an operator may be a function, have state, or take elements of any size") {
  on_ranks(3, [](Communicator& world) {
    int values[] = {5 + world.rank()};
    world.allreduce(values, commutative(larger));
    CHECK(values[0] == 7);

    const auto adder = [](int modulus) { return [modulus](int a, int b) { return (a + b) % modulus; }; };
    const std::array adders{adder(10), adder(8)};
    for (int round = 0; round < 6; ++round) {
      int result[1];
      world.allreduce(values, result, commutative(adders[round % 2]));
      CHECK(result[0] == (round % 2 == 0 ? 1 : 5));
    }

    using Odd = std::array<std::uint8_t, 7>;
    std::vector<Odd> odd(30'000, {1, 2, 3, 4, 5, 6, 7});
    world.allreduce(odd, commutative([](Odd a, const Odd& b) {
                      for (std::size_t i = 0; i < a.size(); ++i) a[i] += b[i];
                      return a;
                    }));
    CHECK(std::ranges::count(odd, Odd{3, 6, 9, 12, 15, 18, 21}) == 30'000);
  });
}

/// A buffer whose rows lie backwards, with gaps.
struct Uneven {
  explicit Uneven(Counts lengths) : counts(std::move(lengths)), offsets(counts.size()) {
    for (std::size_t r = counts.size(); r-- != 0;) {
      offsets[r] = std::ssize(data) + 1;
      data.resize(data.size() + counts[r] + 2, -1);
    }
  }
  std::span<int> row(int r) { return std::span{data}.subspan(offsets[r], counts[r]); }
  [[nodiscard]] Rows rows() const { return {counts, offsets}; }
  Uneven& fill(const std::function<int(int)>& first) {
    for (int r = 0; r < std::ssize(counts); ++r) std::iota(row(r).begin(), row(r).end(), first(r));
    return *this;
  }

  Counts counts;
  Offsets offsets;
  Ints data;
};

/// Pseudo-random, and often 0 or long.
Counts lengths_for(int size, const std::function<unsigned(int)>& seed) {
  Counts counts;
  for (int r = 0; r < size; ++r) counts.push_back(Counts{0, 1, 2, 7, 3000}[std::mt19937{seed(r)}() % 5]);
  return counts;
}

void check_alltoallv(Communicator& world, int round, bool in_place) {
  const int rank = world.rank();
  const auto seed = [&](int from, int to) { return 100 * round + (in_place ? from + to : 9 * from + to); };
  const auto length_from = [&](int r) { return seed(r, rank); };
  Uneven input(lengths_for(world.size(), [&](int r) { return seed(rank, r); }));
  input.fill([&](int r) { return 100 * rank + r; });
  Uneven separate(lengths_for(world.size(), length_from));
  Uneven& output = in_place ? input : separate;
  world.alltoallv(input.data, input.rows(), output.data, output.rows());
  CHECK(output.data == Uneven(output.counts).fill([&](int r) { return 100 * r + rank; }).data);
}

void check_uneven(Communicator& world, Kind kind, int round, bool in_place) {
  if (kind == Kind::alltoall) return check_alltoallv(world, round, in_place);
  const int rank = world.rank();
  const int root = round % world.size();
  Uneven empty(lengths_for(world.size(), [&](int r) { return 100 * round + r; }));
  Uneven full = Uneven(empty).fill([](int r) { return 1000 * r; });
  const Ints expected(full.row(rank).begin(), full.row(rank).end());
  const Rows roots_rows = rank == root ? full.rows() : Rows{};
  Ints separate(expected.size());
  const bool gathers = kind == Kind::gather || kind == Kind::allgather;
  const std::span<int> own = in_place ? (gathers ? empty : full).row(rank) : std::span{separate};
  if (gathers) {
    std::ranges::copy(expected, own.begin());
    if (kind == Kind::gather) world.gatherv(own, empty.data, roots_rows, root);
    if (kind == Kind::allgather) world.allgatherv(own, empty.data, empty.rows());
    if (kind == Kind::allgather || rank == root) CHECK(empty.data == full.data);
  } else if (kind == Kind::scatter) {
    world.scatterv(full.data, roots_rows, own, root);
    CHECK(std::ranges::equal(own, expected));
  } else {
    world.reduce_scatterv(full.data, full.rows(), own);
    CHECK(std::ranges::equal(own, expected, {}, {}, [&](int value) { return value * world.size(); }));
  }
}

TEST_CASE("uneven rows are right under the rules, and with every schedule that takes them") {
  for (const int size : {1, 6}) {
    on_ranks(size, [](Communicator& world) {
      const auto check = [&](Kind kind) {
        for (int round = 0; round < 8; ++round) check_uneven(world, kind, round / 2, round % 2 == 1);
      };
      for (const Kind kind :
           {Kind::gather, Kind::allgather, Kind::scatter, Kind::reduce_scatter, Kind::alltoall})
        check(kind);
      for (const std::string& name : catalog::builtin_names()) {
        if (!api::built_in_properties(catalog::builtin(name)).uneven) continue;
        INFO(name);
        const Schedule schedule = Schedule::load(name);
        world.use(schedule);
        check(schedule.kind());
      }
    });
  }
}

TEST_CASE("uneven rows may lie before their buffer's address, and between the other buffer's rows") {
  on_ranks(2, [](Communicator& world) {
    Ints data{world.rank(), -1, 10 + world.rank(), -1};
    const Counts counts{1, 1};
    const Offsets even{-2, 0};
    const Offsets odd{-1, 1};
    const Rows input{counts, even};
    const Rows output{counts, odd};
    world.run({.kind = Kind::alltoall,
               .type = Type::i32,
               .input = &data[2],
               .output = &data[2],
               .input_rows = &input,
               .output_rows = &output});
    CHECK(data == Ints{world.rank(), 10 * world.rank(), 10 + world.rank(), 10 * world.rank() + 1});
  });
}

TEST_CASE("a call with wrong arguments is refused, and has no effect") {
  on_ranks(2, [](Communicator& world) {
    Ints four(4, 1);
    Ints three(3);
    float real[1] = {};
    const std::span all{four};
    const Counts counts{2, 2};
    const Counts huge{2, ~std::size_t{0}};
    const Offsets clashing{0, 1};
    const Offsets negative{-2, 2};
    const Rows rows{counts};
    const auto refused = [](std::string_view text, const std::function<void()>& call) {
      check_error(Cause::argument, text, call);
    };
    // So that a binding for these counts is at hand.
    for (int round = 0; round < 3; ++round) world.allreduce(all.first(2), all.last(2));
    refused("overlap", [&] { world.allreduce(all.first(2), all.subspan(1, 2)); });
    refused("overlap", [&] { world.allreduce(all.subspan(1, 2), all.first(2)); });
    refused("the input is null",
            [&] { world.allreduce(std::span<int>{static_cast<int*>(nullptr), 2}, all.last(2)); });
    refused("overlap", [&] { world.allgather(all.subspan(world.rank() == 0 ? 2 : 0, 2), four); });
    refused("the output has 3 elements, but this call on 2 ranks needs 4",
            [&] { world.allreduce(four, three); });
    refused("the output has 4 elements, but this call on 2 ranks needs 6",
            [&] { world.allgather(three, four); });
    refused("the input has 3 elements", [&] { world.alltoall(three, three); });
    refused("root 2 is not among the ranks 0 to 1", [&] { world.bcast(four, 2); });
    refused("root -1", [&] { world.fanin(-1); });
    refused("band is for integers, not for f32", [&] { world.allreduce(real, Op::band); });
    refused("takes `Located` pairs", [&] { world.allreduce(real, Op::minloc); });
    refused("longer than the limit",
            [&] { world.run({.kind = Kind::bcast, .output = real, .count = huge[1]}); });
    refused("longer than the limit", [&] { world.alltoallv(four, {huge}, four, {huge}); });
    refused("there is no kind 13", [&] { world.run({.kind = static_cast<Kind>(13)}); });
    refused("1 counts and 0 offsets for 2 ranks",
            [&] { world.allgatherv(three, four, {std::span{counts}.first(1)}); });
    refused("own row has 2 elements", [&] { world.allgatherv(three, four, rows); });
    refused("the output has 3 elements", [&] { world.allgatherv(all.first(2), three, rows); });
    refused("rows of the output overlap", [&] { world.allgatherv(all.first(2), three, {counts, clashing}); });
    refused("starts before its buffer", [&] { world.allgatherv(all.first(2), four, {counts, negative}); });
    refused("takes no counts", [&] { world.run({.kind = Kind::allreduce, .input_rows = &rows}); });
    refused("counts of its input are missing",
            [&] { world.run({.kind = Kind::alltoall, .output_rows = &rows}); });
    world.allreduce(four);
    CHECK(four == Ints{2, 2, 4, 4});
  });
}

TEST_CASE("ranks that disagree are shown both sides") {
  check_all_say(errors_of(2, {},
                          [](Communicator& world) {
                            Ints values(world.rank() == 0 ? 5 : 3);
                            world.allreduce(values);
                          }),
                {"count 5", "count 3"});
  const auto gatherv = [](Communicator& world) {
    Ints output(3);
    world.gatherv(Ints(1), output, {Counts{1, 2}}, 0);
    world.barrier();
  };
  check_all_say(errors_of(2, {}, gatherv), {"uneven rows", "8 bytes were expected; it has 4 bytes"});
  const auto allgatherv = [](Communicator& world) {
    Ints output(4);
    world.allgatherv(Ints(1), output, {world.rank() == 0 ? Counts{1, 3} : Counts{3, 1}});
  };
  check_all_say(errors_of(2, {}, allgatherv), {"rows of 4+12 bytes", "rows of 12+4 bytes"});
}

TEST_CASE("neither a split nor a preparation is taken for another rank's call") {
  const auto split = [](Communicator& world) {
    Ints output(4);
    if (world.rank() == 0) return world.allgather(Ints(2), output);
    static_cast<void>(world.split(0, 0));
  };
  check_all_say(errors_of(2, {}, split), {"ranks disagree on call 0", "for a split", "8 bytes"});
  const auto prepare = [](Communicator& world) {
    Ints values(4);
    if (world.rank() == 1) world.prepare().allreduce(values);
    world.allreduce(values);
  };
  check_all_say(errors_of(2, {}, prepare), {"ranks disagree on call 0", "rank 1: prepare allreduce/"});
}

}  // namespace
}  // namespace tutti::testing
