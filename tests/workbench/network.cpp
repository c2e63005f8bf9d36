// What the cost model knows of the network: shared NICs, the verbs protocol's trips, and traffic between
// hosts.
#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/catalog/catalog.hpp"
#include "compiler/cost/counts.hpp"
#include "compiler/cost/loggp.hpp"
#include "compiler/cost/traffic.hpp"

namespace tutti::compiler {
namespace {

using doctest::Approx;

constexpr std::uint64_t mebibyte = 1 << 20;

struct Modelled {
  std::vector<int> hosts;
  Survey made;

  Modelled(const dsl::Definition& definition, const std::vector<int>& placement)
      : hosts(placement),
        made(std::get<Survey>(survey(definition, {.size = static_cast<int>(hosts.size()), .hosts = hosts}))) {
  }
  Modelled(const std::string& name, const std::vector<int>& placement)
      : Modelled(catalog::builtin(name), placement) {}

  [[nodiscard]] Ruler ruler(std::uint64_t bytes) const { return {made.outline.pieces(), bytes, 1}; }
  [[nodiscard]] double time(std::uint64_t bytes, const Model& model) const {
    return predict(made.outline, ruler(bytes), model, hosts);
  }
  [[nodiscard]] std::uint64_t trips(std::uint64_t bytes, bool stable_memory = false) const {
    return count_trips(made.outline, ruler(bytes), stable_memory, hosts);
  }
};

TEST_CASE("the ranks of a host share its NICs") {
  const Modelled alltoall("alltoall/direct", RegularMachine{.per_host = 4}.hosts(16));
  const double through_a_host = 4 * 12 * mebibyte;
  for (const int nics : {1, 2, 4, 100}) {
    const Model wires{.inside = {}, .between = {.gap_per_byte = 1}, .local = {}, .nics = nics};
    CHECK(alltoall.time(mebibyte, wires) >= through_a_host / std::min(nics, 4));
    CHECK(alltoall.time(mebibyte, wires) <= 1.3 * through_a_host / std::min(nics, 4));
  }
}

TEST_CASE("a NIC takes in no more than its rate, from however many hosts") {
  const Model wires{.inside = {}, .between = {.gap_per_byte = 1}, .local = {}};
  CHECK(Modelled("gather/flat", {7, 1, 2, 3}).time(mebibyte, wires) == Approx(3 * mebibyte));
}

TEST_CASE("a message takes one trip, until it outruns its credit or is granted") {
  const Modelled bcast("bcast/binomial", {0, 1, 2, 3});
  for (const std::uint64_t bytes : {std::uint64_t{8}, mebibyte}) CHECK(bcast.trips(bytes) == 2);
  CHECK(bcast.trips(2 * mebibyte) == 2 * 3);
  CHECK(bcast.trips(64 << 10, true) == 2);
  CHECK(bcast.trips(64 * mebibyte, true) == 2 + 2);
  CHECK(Modelled("reduce/flat", {0, 1}).trips(mebibyte, true) == 1);
  CHECK(Modelled("bcast/binomial", {0, 0, 0}).trips(8) == 0);
}

TEST_CASE("copying overlaps the wire, and stable memory needs none") {
  const Modelled bcast("bcast/binomial", {0, 1});
  Model model{.inside = {}, .between = {.gap_per_byte = 2}, .local = {.copy = 1}};
  CHECK(bcast.time(mebibyte, model) == Approx(2 * mebibyte + 2 * (32 << 10)));
  model.stable_memory = true;
  CHECK(bcast.time(mebibyte, model) == Approx(2 * mebibyte));
}

TEST_CASE("traffic is counted between hosts, and for the busiest of them") {
  const Modelled gather("gather/flat", {5, 5, 9, 9, 9, 2});
  const NetworkTraffic traffic = count_traffic(gather.made.outline, gather.ruler(10), gather.hosts);
  CHECK(traffic.messages == 4);
  CHECK(traffic.bytes == 40);
  CHECK(traffic.host_messages == 4);
  const Modelled ring("allgather/ring", {0, 0, 1, 1, 2, 2});
  CHECK(count_traffic(ring.made.outline, ring.ruler(10), ring.hosts).host_bytes == 50);
}

TEST_CASE("what a rank sends to itself is a copy, and no message") {
  const char* text =
      "allgather own { step { for peer in 0..size { send input to peer; recv output[peer] from peer } } }";
  const Modelled pair(dsl::load_text({"own", text}, catalog::library()).at(0), {0, 1});
  const Counts counts = count_call(pair.made, pair.ruler(100), {});
  CHECK(counts.messages == 1);
  CHECK(counts.total_messages == 2);
  CHECK(counts.bytes_sent == 100);
  CHECK(Modelled(dsl::load_text({"own", text}, catalog::library()).at(0), {0}).time(100, {}) ==
        Approx(100 * Model{}.local.copy));
}

}  // namespace
}  // namespace tutti::compiler
