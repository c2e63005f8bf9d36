// The shared-memory transport.
#pragma once

#include <memory>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class Neighbors;

/// A link to a process on this host. With the process's own contact, a link from the rank to itself.
std::unique_ptr<Link> make_shm_link(const LinkContext& context, Neighbors& neighbors);

}  // namespace tutti::runtime
