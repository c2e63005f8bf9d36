// What the schedules that follow the levels promise, and what selection makes of a placement.
#include <doctest/doctest.h>

#include <string>
#include <utility>
#include <vector>

#include "compiler/catalog/catalog.hpp"
#include "compiler/pipeline.hpp"
#include "runtime/select/knowledge.hpp"

namespace tutti::testing {
namespace {

using compiler::Level;

/// How many messages go from one part of a level to another.
int crossings(const char* name, const compiler::Case& group, Level level) {
  const std::vector<int> parts = compiler::parts_at(level, group.size, group.hosts, group.levels);
  int count = 0;
  for (int rank = 0; rank < group.size; ++rank) {
    for (const compiler::Transfer& transfer :
         compiler::expand_one(catalog::builtin(name), group, rank).transfers)
      count += transfer.action == compiler::Action::send && parts[transfer.peer] != parts[rank] ? 1 : 0;
  }
  return count;
}

TEST_CASE("a message enters each part of the machine once, and a sum also leaves it once") {
  constexpr int size = 72;
  const compiler::RegularMachine machine{.per_switch = 36, .per_host = 12, .per_socket = 6, .per_cache = 3};
  const compiler::Case group{size, 40, machine.hosts(size), {}, machine.levels(size)};
  for (const auto& [level, parts] :
       {std::pair{Level::switches, 2}, {Level::hosts, 6}, {Level::sockets, 12}, {Level::caches, 24}}) {
    CHECK(crossings("bcast/by_level", group, level) == parts - 1);
    CHECK(crossings("allreduce/by_level", group, level) == 2 * (parts - 1));
  }
}

TEST_CASE("a schedule takes uneven rows on one host only if it does on several") {
  const auto takes_uneven = [](const std::string& between_hosts, const api::Placement& placement) {
    const std::string text = R"(alltoall a { scratch relay[size]  step { for p in 0..size {
        send input[p] to p
        if p in hosts[host_index] { recv output[p] from p } else { recv )" +
                             between_hosts + R"([p] from p } } }
      for p in without(0..size, hosts[host_index]) { copy )" +
                             between_hosts + "[p] to output[p] } }";
    const auto algorithm = api::make_algorithm(dsl::load_text({"a.tutti", text}, {}).at(0));
    return api::proof_of(*algorithm, placement, 0)->properties.uneven;
  };
  for (const api::Placement& placement : {api::Placement{2}, api::Placement{4, {0, 0, 1, 1}}}) {
    CHECK(takes_uneven("output", placement));
    CHECK_FALSE(takes_uneven("relay", placement));
  }
}

}  // namespace
}  // namespace tutti::testing
