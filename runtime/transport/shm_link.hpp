// The shared-memory transport.
#pragma once

#include <memory>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class Endpoint;
struct Contact;

/// A link to a process on this host. With the endpoint's own contact, a link from the rank to itself.
std::unique_ptr<Link> make_shm_link(Endpoint& endpoint, int peer, const Contact& contact);

}  // namespace tutti::runtime
