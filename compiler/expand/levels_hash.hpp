// A hash of the levels of a machine, the same on every rank that sees them alike.
#pragma once

#include <cstdint>

#include "compiler/base/hash.hpp"
#include "compiler/expand/placement.hpp"

namespace tutti::compiler {

inline std::uint64_t hash_of(const Levels& levels) {
  Hash hash;
  for (const auto* places : {&levels.switches, &levels.sockets, &levels.numa_nodes, &levels.caches}) {
    hash.add(places->size());
    for (const int place : *places) hash.add(place);
  }
  return hash.value();
}

}  // namespace tutti::compiler
