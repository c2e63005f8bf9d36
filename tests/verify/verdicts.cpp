// What a verdict covers: properties, sizes, limits and budgets.
#include <future>
#include <limits>

#include "tests/verify/support.hpp"

using namespace tutti;
using namespace tutti::compiler;

namespace {

Properties properties_of(const std::string& text) {
  CAPTURE(text);
  const Verdict verdict = verify(load(text), sizes_up_to(5));
  REQUIRE(verdict.sound());
  return verdict.properties;
}

dsl::Definition good(const std::string& name) { return load_case("good/" + name + ".tutti").front(); }

}  // namespace

TEST_CASE("uniform allows swapped sides, and ordered does not") {
  const Properties swapped = properties_of(R"(allreduce own_first {
    require size == 2
    scratch theirs[1]
    step { copy input to output; send input to 1 - rank; recv theirs from 1 - rank }
    reduce theirs into output
  })");
  CHECK(swapped.uniform);
  CHECK_FALSE(swapped.ordered);

  const Properties regrouped = properties_of(R"(allreduce outwards {
    copy input to output
    for owner in reverse(0..size) { step {
      for peer in owner + 1..size { if rank == owner { send input to peer } }
      if rank > owner { reduce output from owner }
    } }
    for owner in 0..size { step {
      for peer in 0..owner { if rank == owner { send input to peer } }
      if rank < owner { reduce output from owner }
    } }
  })");
  CHECK(regrouped.ordered);
  CHECK_FALSE(regrouped.uniform);
}

TEST_CASE("uneven needs equal lengths at both ends, which both ranks know") {
  CHECK(properties_of(
            "alltoall direct { step { for p in 0..size { send input[p] to p; recv output[p] from p } } }")
            .uneven);
  CHECK_FALSE(verify(good("alltoall_bruck"), sizes_up_to(5)).properties.uneven);
  CHECK(verify(good("reduce_scatter_circulant"), sizes_up_to(5)).properties.uneven);

  CHECK(properties_of(R"(gather flat { pieces 2  step {
    send input to root
    if rank == root { for r in 0..size { recv split(output, size)[r] from r } }
  } })")
            .uneven);
  CHECK_FALSE(properties_of(R"(gather chain {
    require root == 0
    copy input to output[rank]
    if rank + 1 < size { recv output[rank + 1..size] from rank + 1 }
    if rank > 0 { send output[rank..size] to rank - 1 }
  })")
                  .uneven);

  const std::string through_scratch =
      "scratch t[size]  copy input to t[row]  step { for p in 0..size { send t[row] to p; recv output[p] "
      "from p } } }";
  CHECK(properties_of("allgather a { let row = rank  " + through_scratch).uneven);
  CHECK_FALSE(properties_of("allgather a { let row = 0  " + through_scratch).uneven);
}

TEST_CASE("a sweep tries every root, and skips what a require refuses") {
  CHECK(verify(good("bcast_knomial"), sizes_up_to(4)).cases == 1 + 2 + 3 + 4);
  CHECK(verify(good("bcast_knomial"), Sweep{.sizes = {1, 2, 3, 4}, .root = 2}).sizes == std::vector{3, 4});
  CHECK(verify(good("allreduce_by_host"), Sweep{{6}}).cases == 9);

  std::vector<int> announced;
  const Verdict swing =
      verify(good("allreduce_swing"), Sweep{{4, 3, 2, 1}},
             [&](const Case& next, std::int64_t, std::int64_t) { announced.push_back(next.size); });
  CHECK(announced == std::vector{1, 2, 3, 4});
  CHECK(swing.note == "verified at sizes 1,2,4");
  CHECK(swing.refused_sizes == std::vector{3});
}

TEST_CASE("trying nothing proves nothing") {
  const Verdict verdict = verify(good("allreduce_swing"), Case{3});
  CHECK_FALSE(verdict.sound());
  CHECK_FALSE(verdict.failure.has_value());
  CHECK_FALSE(verdict.properties.uniform);
  CHECK(verdict.refusal->message == "needs a power of two");
}

TEST_CASE("a proof that would be too large is refused") {
  const auto is_limit = [](const Verdict& verdict) {
    return failure_in(verdict).diagnostic.code == dsl::Code::limit;
  };
  constexpr int largest = std::numeric_limits<int>::max();
  CHECK(is_limit(verify(good("allreduce_ring"), Case{10'000})));
  CHECK(is_limit(verify(good("allreduce_recursive_doubling"), Case{largest})));
  CHECK(is_limit(verify(good("allreduce_by_host"), Sweep{{largest}})));
  CHECK(is_limit(
      verify(load("scan s { scratch t[2000000000]  step { send t to rank; recv t from rank } }"), Case{1})));
  const Failure every_root = failure_in(verify(good("bcast_knomial"), Sweep{{20'000}}));
  CHECK(every_root.diagnostic.remark.message.ends_with("check one root"));
}

TEST_CASE("a real group is verified as it is, if the budget allows") {
  const Verdict verdict = verify_group(good("bcast_knomial"), {12, 5});
  CHECK(verdict.sound());
  CHECK(verdict.complete);
  CHECK(verdict.note == "verified at size 12");
  CHECK(verify_group(good("bcast_knomial"), {12, 5}, Roots::all).cases == 12);
  CHECK_THROWS_AS(verify_group(good("bcast_knomial"), {12, 12}), std::invalid_argument);
  CHECK_THROWS_AS(verify_group(good("bcast_knomial"), {.parameters = {{"base", "2"}}}),
                  std::invalid_argument);
}

TEST_CASE("beyond the budget, smaller sizes stand in and the verdict says so") {
  constexpr std::int64_t budget = default_budget / 100;
  const Verdict ring = verify_group(good("allreduce_ring"), {2000}, Roots::given, budget);
  CHECK(ring.sound());
  CHECK_FALSE(ring.complete);
  CHECK(
      ring.note.starts_with("a group of 2000 is too large for the verifier's budget; verified at sizes 1.."));

  const Verdict refused = verify_group(good("allreduce_swing"), {100'000}, Roots::given, budget);
  CHECK_FALSE(refused.sound());
  CHECK(refused.refused_sizes == std::vector{100'000});

  const dsl::Definition faulty = load_case("bad/wrong-result_butterfly_skips_missing_peers.tutti").front();
  CHECK(failure_in(verify_group(faulty, {100'000}, Roots::given, budget)).group.size == 3);
  CHECK_FALSE(verify_group(good("allreduce_ring"), {4}, Roots::given, 1).sound());
}

TEST_CASE("threads may share a definition, and reach the same verdict") {
  const dsl::Definition ring = good("allreduce_ring");
  const auto note = [&] { return verify_group(ring, {2000}, Roots::given, default_budget / 100).note; };
  std::future<std::string> other = std::async(std::launch::async, note);
  const std::string ours = note();
  CHECK(ours == other.get());
}
