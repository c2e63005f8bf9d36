// Single numbers as buffers, and complex numbers under the built-in operators.
#include <array>
#include <complex>
#include <vector>

#include "tests/api/support.hpp"

namespace tutti::testing {
namespace {

template <class Data>
constexpr bool takes_in_place = requires(Communicator& world) { world.allreduce(std::declval<Data>()); };
static_assert(takes_in_place<int&> && takes_in_place<std::span<int>>);
static_assert(!takes_in_place<int> && !takes_in_place<int*&>);

TEST_CASE("a single number is a buffer of one element") {
  on_ranks(3, [](Communicator& world) {
    double sum = world.rank();
    world.allreduce(sum);
    CHECK(sum == 3);
    int most = 0;
    world.allreduce(world.rank(), most, Op::max);
    CHECK(most == 2);
    bool flag = world.rank() == 1;
    world.start().bcast(flag, 1).wait();
    CHECK(flag);
    std::vector<int> ranks(3);
    world.allgather(world.rank(), ranks);
    CHECK(ranks == std::vector{0, 1, 2});
    Located<float> least{static_cast<float>(5 - world.rank()), world.rank()};
    world.allreduce(least, Op::minloc);
    CHECK(least.index == 2);
    check_error(Cause::argument, "the output has 1 elements", [&] { world.allgather(world.rank(), most); });
  });
}

TEST_CASE_TEMPLATE("complex numbers are added and multiplied", Real, float, double) {
  using Number = std::complex<Real>;
  on_ranks(3, [](Communicator& world) {
    const Number own(static_cast<Real>(world.rank()), 1);
    Number sum = own;
    world.allreduce(sum);
    CHECK(sum == Number(3, 3));
    Number product;
    world.allreduce(own, product, Op::prod);
    CHECK(product == Number(0, 1) * Number(1, 1) * Number(2, 1));

    const std::vector<Number> rows(3 * 1001, own);
    std::vector<Number> row(1001);
    world.reduce_scatter(rows, row);
    CHECK(row == std::vector(1001, sum));
    const std::array<std::size_t, 3> counts{3000, 0, 3};
    row.assign(counts.at(world.rank()), {});
    world.reduce_scatterv(rows, {counts}, row);
    CHECK(row == std::vector(counts.at(world.rank()), sum));

    check_error(Cause::argument, "only sum and prod", [&] { world.allreduce(sum, Op::max); });
  });
}

}  // namespace
}  // namespace tutti::testing
