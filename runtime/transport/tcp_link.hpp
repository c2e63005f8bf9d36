// The TCP transport.
#pragma once

#include <memory>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {

class Endpoint;
struct Contact;

std::unique_ptr<Link> make_tcp_link(Endpoint& endpoint, std::uint64_t group, int peer,
                                    const Contact& contact);

}  // namespace tutti::runtime
