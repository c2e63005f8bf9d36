// Claims that are tested on both the strict device and Soft-RoCE. Each is the body of a rank.
#pragma once

#include <functional>
#include <span>

#include "tests/support/calls.hpp"

namespace tutti::testing {

/// What a group's links do in `work`.
runtime::Traffic traffic_of(Communicator& group, const std::function<void()>& work);

/// What this thread allocates in the best of several runs. A call that stalls for long describes what it
/// awaits, which allocates.
std::uint64_t fewest_allocations_in(const std::function<void()>& work);

/// Broadcasts from and into fresh pages at one address, again and again, with and without a handle.
void send_remapped_buffer(Communicator& group,
                          const std::function<void(std::span<const std::byte>)>& before_unmapping);

void check_stable_buffers_copy_nothing(Communicator& group);

/// For two ranks.
void check_cost_of_short_allreduce(Communicator& group);

}  // namespace tutti::testing
