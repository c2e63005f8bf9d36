// The shared-memory transport.
#pragma once

#include <memory>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class Neighbors;
class SharedCopies;

/// A link to a process on this host. With the process's own contact, a link from the rank to itself. The
/// links of a group have `copies` in common, and the first makes them.
std::unique_ptr<Link> make_shm_link(const LinkContext& context, int group_size, bool is_crowded,
                                    Neighbors& neighbors, std::shared_ptr<SharedCopies>& copies);

}  // namespace tutti::runtime
