// The engine `offload`: one group's calls, from their links and reservations to the counter that ends them.
#pragma once

#include "runtime/group/offloader.hpp"
#include "runtime/offload/fabric.hpp"

namespace tutti::runtime::offload {

/// The endpoint and the members must outlive it.
std::unique_ptr<Offloader> make_queue(std::shared_ptr<Fabric> fabric, Endpoint& endpoint,
                                      const Members& members);

}  // namespace tutti::runtime::offload
