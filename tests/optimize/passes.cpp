// What each pass does to a schedule. That they keep its meaning is tested with the verifier.
#include <doctest/doctest.h>

#include <sstream>
#include <stdexcept>

#include "compiler/expand/expand.hpp"
#include "compiler/optimize/optimize.hpp"

using namespace tutti;
using namespace tutti::compiler;

namespace {

constexpr Target at_start{Overlap::at_start};
constexpr Target at_own_row{Overlap::at_own_row};

/// One rank's part of a schedule, optimized.
struct Optimized {
  Optimized(const std::string& text, int rank, int size, const Target& target = {}, const PassLog& log = {})
      : definition(dsl::load_text({"test.tutti", text}, {}).front()),
        schedule(std::get<Schedule>(Expander(definition, {size}).expand(rank))) {
    optimize(schedule, target, log);
  }

  /// Transfers with "; " between them, and steps with " | ".
  [[nodiscard]] std::string steps() const {
    std::istringstream lines(to_text(schedule));
    std::string line;
    std::getline(lines, line);
    std::string text;
    std::string separator;
    while (std::getline(lines, line)) {
      if (line.starts_with("step")) {
        if (!text.empty()) separator = " | ";
        continue;
      }
      text += separator + line.substr(2, line.find("  ", 2) - 2);
      separator = "; ";
    }
    return text;
  }

  [[nodiscard]] std::int64_t copied_blocks() const {
    std::int64_t count = 0;
    for (const Transfer& transfer : schedule.transfers) {
      if (transfer.action == Action::copy) count += block_count(transfer.to);
    }
    return count;
  }

  dsl::Definition definition;
  Schedule schedule;
};

const char* const doubling = R"(allreduce doubling {
  copy input to output
  for bit in powers(2, size) { step { send output to rank ^ bit; reduce output from rank ^ bit } }
})";

const char* const allgather_ring = R"(allgather ring {
  copy input to output[rank]
  for i in 0..size - 1 { step {
    send output[(rank - i) % size] to (rank + 1) % size
    recv output[(rank - i - 1) % size] from (rank - 1) % size
  } }
})";

const char* const reduce_scatter_ring = R"(reduce_scatter ring {
  scratch sums[size]
  copy input to sums
  for i in 1..size { step {
    send sums[(rank - i) % size] to (rank + 1) % size
    reduce sums[(rank - i - 1) % size] from (rank - 1) % size
  } }
  copy sums[rank] to output
})";

const char* const pairwise = R"(alltoall pairwise {
  copy input[rank] to output[rank]
  for i in 1..size { step {
    send input[(rank + i) % size] to (rank + i) % size
    recv output[(rank - i) % size] from (rank - i) % size
  } }
})";

}  // namespace

TEST_CASE("the opening copy becomes a seed, and vanishes in place") {
  CHECK(Optimized(doubling, 0, 4).steps() ==
        "seed output[0] with input[0]; send input[0] to 1; reduce output[0] from 1 | "
        "send output[0] to 2; reduce output[0] from 2");
  CHECK(Optimized(doubling, 0, 4, at_start).steps() ==
        "send output[0] to 1; reduce output[0] from 1 | send output[0] to 2; reduce output[0] from 2");
  CHECK(Optimized(doubling, 0, 1).steps() == "copy input[0] to output[0]");
  CHECK(Optimized(doubling, 0, 1, at_start).steps().empty());
}

TEST_CASE("a rank with no result never names output") {
  const char* const chain = R"(reduce chain {
    copy input to output
    if rank + 1 < size { reduce output from rank + 1 }
    if rank > 0 { send output to rank - 1 }
  })";
  CHECK(Optimized(chain, 1, 3).steps() ==
        "seed scratch[0] with input[0]; reduce scratch[0] from 2 | send scratch[0] to 0");
  CHECK(Optimized(chain, 2, 3).steps() == "send input[0] to 1");
  CHECK(Optimized(chain, 2, 3).schedule.scratch_blocks == 0);
}

TEST_CASE("a copy that must stay overlaps the first messages") {
  CHECK(Optimized(allgather_ring, 1, 2).steps() ==
        "send input[0] to 0; recv output[0] from 0; copy input[0] to output[1]");
  CHECK(Optimized(allgather_ring, 1, 2, at_own_row).steps() == "send output[1] to 0; recv output[0] from 0");
}

TEST_CASE("later messages read a copy that stays, so that their runs are whole") {
  const char* const text = R"(allgather doubling {
    copy input to output[rank]
    for bit in powers(2, size) { step {
      let ours = rank / bit * bit
      send output[ours..ours + bit] to rank ^ bit
      recv output[(ours ^ bit)..(ours ^ bit) + bit] from rank ^ bit
    } }
  })";
  CHECK(Optimized(text, 0, 4).steps().ends_with("| send output[0..2] to 2; recv output[2..4] from 2"));

  const Optimized in_a_million(text, 777'777, 1 << 20);
  CHECK(in_a_million.schedule.transfers.size() == 41);
  CHECK(in_a_million.copied_blocks() == 1);
}

TEST_CASE("scratch that ends as the result lives in output") {
  CHECK(Optimized(reduce_scatter_ring, 0, 3).steps() ==
        "seed scratch[0] with input[1]; send input[2] to 1; reduce scratch[0] from 2 | "
        "seed output[0] with input[0]; send scratch[0] to 1; reduce output[0] from 2");
  for (const Target& target : {Target{}, at_start, at_own_row}) {
    for (int rank = 0; rank < 5; ++rank)
      CHECK(Optimized(reduce_scatter_ring, rank, 5, target).copied_blocks() == 0);
  }
}

TEST_CASE("scratch stays scratch if it changes after it is copied") {
  const char* const text = R"(scan chain {
    scratch t[1]
    recv t from 0
    copy t to output
    reduce t from 0
    send t to 0
  })";
  CHECK(Optimized(text, 1, 2).steps() ==
        "recv scratch[0] from 0 | copy scratch[0] to output[0] | reduce scratch[0] from 0 | send scratch[0] "
        "to 0");
}

TEST_CASE("in place, only input that is overwritten before it is read is saved") {
  CHECK(Optimized(pairwise, 0, 4, at_start).steps() ==
        "copy output[3] to scratch[0] | send output[1] to 1; recv output[3] from 3 | "
        "send output[2] to 2; recv output[2] from 2 | send scratch[0] to 3; recv output[1] from 1");
  const char* const direct = R"(alltoall direct { step {
    copy input[rank] to output[rank]
    for peer in without(0..size, [rank]) { send input[peer] to peer; recv output[peer] from peer }
  } })";
  CHECK(Optimized(direct, 2, 5, at_start).copied_blocks() == 0);
}

TEST_CASE("in place, shared memory goes by the name of the longer buffer") {
  CHECK(Optimized(reduce_scatter_ring, 1, 2, at_own_row).steps() ==
        "send input[0] to 0; reduce input[1] from 0");
  CHECK(Optimized(reduce_scatter_ring, 1, 2, at_start).steps() ==
        "seed input[0] with input[1]; send input[0] to 0; reduce input[0] from 0");
}

TEST_CASE("a local source that its own step overwrites is read from a snapshot") {
  const char* const text = R"(alltoall swap {
    recv output from 1
    copy output[0..2] to output[1..3]
  })";
  CHECK(Optimized(text, 0, 3).steps() ==
        "recv output[0..3] from 1 | copy output[1] to scratch[0] | copy output[0] ++ scratch[0] to "
        "output[1..3]");
}

TEST_CASE("scratch is reused, but not in the step that last reads it") {
  CHECK(Optimized(reduce_scatter_ring, 3, 100).schedule.scratch_blocks == 2);
}

TEST_CASE("shrinking keeps piece numbers and whole runs") {
  const char* const text = R"(bcast relay {
    pieces 4
    scratch wide[1000000000]
    recv wide[400000001..400000004] from 0
    send wide[400000002..400000004] to 2
    recv output from 0
  })";
  const Optimized relay(text, 1, 3);
  CHECK(relay.steps() == "recv scratch[1..4] from 0 | send scratch[2..4] to 2 | recv output[0..4] from 0");
  CHECK(relay.schedule.scratch_blocks == 4);
}

TEST_CASE("with uneven rows, scratch keeps the number of its row") {
  CHECK(Optimized(reduce_scatter_ring, 0, 4, {.uneven = true})
            .steps()
            .starts_with("seed scratch[2] with input[2]"));
  CHECK(Optimized(pairwise, 0, 4, {Overlap::at_start, true})
            .steps()
            .starts_with("copy output[3] to scratch[3]"));
}

TEST_CASE("copies of adjacent blocks become one") {
  const char* const text = "allreduce one { pieces 4  for i in 0..4 { copy input[i] to output[i] } }";
  CHECK(Optimized(text, 0, 1).steps() == "copy input[0..4] to output[0..4]");
}

TEST_CASE("every pass is logged") {
  std::vector<std::string> names;
  const Optimized unused(doubling, 0, 2, {},
                         [&](std::string_view pass, const Schedule&) { names.emplace_back(pass); });
  REQUIRE(names.size() == 10);
  CHECK(names.front() == "drop_self_copies");
  CHECK(names.back() == "merge_runs");
}

TEST_CASE("each kind allows its own overlaps") {
  using dsl::Kind;
  using List = std::vector<Overlap>;
  for (const Kind kind : {Kind::reduce, Kind::allreduce, Kind::scan, Kind::exscan, Kind::alltoall}) {
    CHECK(allowed_overlaps(kind, 1, 1) == List{Overlap::at_start});
  }
  for (const Kind kind : {Kind::gather, Kind::scatter, Kind::allgather}) {
    CHECK(allowed_overlaps(kind, 1, 1) == List{Overlap::at_own_row});
  }
  for (const Kind kind :
       {Kind::barrier, Kind::bcast, Kind::reduce, Kind::exscan, Kind::gather, Kind::scatter}) {
    CHECK(allowed_overlaps(kind, 0, 1).empty());
  }
  CHECK(allowed_overlaps(Kind::reduce_scatter, 0, 0) == List{Overlap::at_start, Overlap::at_own_row});
  CHECK(allowed_overlaps(Kind::reduce_scatter, 0, 0, true) == List{Overlap::at_own_row});
  CHECK_THROWS_AS(Optimized(doubling, 0, 2, at_own_row), std::invalid_argument);
}
