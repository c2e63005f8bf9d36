// Posts one call: gives the tasks of its list their addresses, keys and thresholds, and defers them all.
#pragma once

#include "compiler/backends/tasks/tasks.hpp"
#include "runtime/group/members.hpp"
#include "runtime/offload/station.hpp"

namespace tutti::runtime::offload {

using compiler::TaskList;

/// The most elements that an atomic of a list for this reduction may cover. 0 if the provider lacks one that
/// the list needs.
std::uint64_t atomic_elements(const Abilities& abilities, Type type, Op op);

/// The bytes of memory that a list needs besides the caller's.
std::uint64_t workspace_bytes(const TaskList& list);

struct Call {
  const compiler::Program& program;
  std::uint64_t number;  ///< Among the group's calls.
  const void* input;
  void* output;
  std::byte* workspace;  ///< The calls of a group may share it, as each starts when the last has ended.
};

/// The station must be locked, and know the address of each of the list's peers. Returns each of the list's
/// counters, with the value that it will have when the call begins.
std::vector<Station::Tally> post_call(Station& station, const Members& members, const Call& call);

}  // namespace tutti::runtime::offload
