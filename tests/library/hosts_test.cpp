// What the built-in rules' choices put on the network.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <vector>

#include "compiler/cost/loggp.hpp"
#include "compiler/cost/survey.hpp"
#include "compiler/cost/traffic.hpp"
#include "runtime/select/select.hpp"

namespace tutti::catalog {
namespace {

using compiler::RegularMachine;
using dsl::Kind;

constexpr std::uint64_t long_buffer = 4 << 20;

/// One call, as the built-in rules would run it.
struct Chosen {
  api::Placement placement;
  api::SharedAlgorithm algorithm;
  compiler::Outline outline;
  compiler::Ruler ruler;

  Chosen(Kind kind, const std::vector<int>& hosts, int root, std::uint64_t bytes)
      : placement{static_cast<int>(hosts.size()), hosts},
        algorithm(api::Selector().select({kind, root, bytes}, placement).algorithm),
        outline(std::get<compiler::Survey>(compiler::survey(algorithm->definition,
                                                            case_of(*algorithm, placement, root),
                                                            compiler::Proving::done))
                    .outline),
        ruler{outline.pieces(), bytes, 1} {}

  [[nodiscard]] compiler::NetworkTraffic traffic() const {
    return count_traffic(outline, ruler, placement.hosts);
  }
};

std::uint64_t row_of(Kind kind, std::size_t ranks) {
  const dsl::KindTraits& traits = dsl::traits(kind);
  return traits.input == dsl::Rows::per_rank || traits.output == dsl::Rows::per_rank ? long_buffer / ranks
                                                                                     : long_buffer;
}

/// The least that some host must send or receive, in rows.
double least_rows(Kind kind, const std::vector<int>& hosts) {
  const std::vector<int> sizes = compiler::HostNumbers(hosts).sizes;
  const auto ranks = static_cast<int>(hosts.size());
  if (kind == Kind::allreduce) return 2 - 2.0 / static_cast<double>(sizes.size());
  if (kind == Kind::bcast || kind == Kind::reduce) return 1;
  int most = 0;
  for (const int size : sizes) most = std::max(most, (ranks - size) * (kind == Kind::alltoall ? size : 1));
  return most;
}

TEST_CASE("long calls put the least possible through each host, at any placement and root") {
  std::mt19937 random(14);
  for (int trial = 0; trial < 40; ++trial) {
    const int host_count = 2 + trial % 4;
    std::vector<int> hosts;
    for (int host = 0; host < host_count; ++host)
      hosts.insert(hosts.end(), 1 + random() % (1 + trial / 4), host);
    if (trial % 3 != 0) std::ranges::shuffle(hosts, random);
    for (const Kind kind : {Kind::bcast, Kind::reduce, Kind::allreduce, Kind::allgather, Kind::reduce_scatter,
                            Kind::alltoall}) {
      const int root = dsl::traits(kind).rooted ? static_cast<int>(random() % hosts.size()) : 0;
      const std::uint64_t row = row_of(kind, hosts.size());
      const Chosen call(kind, hosts, root, row);
      INFO(fmt::format("{} on hosts {}, root {}", call.algorithm->name, fmt::join(hosts, ","), root));
      CHECK(static_cast<double>(call.traffic().host_bytes) <=
            1.01 * least_rows(kind, hosts) * static_cast<double>(row));
    }
  }
}

TEST_CASE("long calls use all the NICs of a host") {
  const std::vector<int> hosts = RegularMachine{.per_host = 8}.hosts(32);
  for (const Kind kind :
       {Kind::bcast, Kind::reduce, Kind::allreduce, Kind::allgather, Kind::reduce_scatter}) {
    const Chosen call(kind, hosts, 0, row_of(kind, hosts.size()));
    const auto time = [&](int nics) {
      return predict(call.outline, call.ruler,
                     {.inside = {}, .between = {.gap_per_byte = 1}, .local = {}, .nics = nics}, hosts);
    };
    INFO(call.algorithm->name);
    CHECK(time(1) >= 7 * time(8));
  }
}

TEST_CASE("short calls cross the network in few messages and trips") {
  constexpr int host_count = 16;
  std::vector<int> hosts(host_count * 16);
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) hosts[rank] = static_cast<int>(rank) % host_count;
  for (std::size_t index = 0; index < dsl::kind_traits.size(); ++index) {
    const auto kind = static_cast<Kind>(index);
    // A scan keeps the ranks' order, so it gains only where a host's ranks are adjacent.
    const bool scans = kind == Kind::scan || kind == Kind::exscan;
    const Chosen call(kind, scans ? RegularMachine{.per_host = 16}.hosts(host_count * 16) : hosts, 0, 8);
    INFO(call.algorithm->name);
    CHECK(call.traffic().host_messages < host_count);
    CHECK(count_trips(call.outline, call.ruler, false, call.placement.hosts) <= 5);
  }
}

TEST_CASE("on thousands of hosts, a rank's plan for a long call has few steps and few peers") {
  const api::Placement placement{4096 * 4, RegularMachine{.per_host = 4}.hosts(4096 * 4)};
  for (const Kind kind :
       {Kind::bcast, Kind::reduce, Kind::allreduce, Kind::allgather, Kind::reduce_scatter}) {
    const api::SharedAlgorithm algorithm =
        api::Selector().select({kind, 0, long_buffer}, placement).algorithm;
    const auto plan = api::plan_of(*algorithm, placement, 0, 4321, {});
    INFO(algorithm->name);
    CHECK(plan->steps.size() <= 100);
    CHECK(plan->peers.size() <= 100);
  }
}

}  // namespace
}  // namespace tutti::catalog
