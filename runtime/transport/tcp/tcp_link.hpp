// The TCP transport.
#pragma once

#include <memory>

#include "runtime/transport/link.hpp"

namespace tutti::runtime {

std::unique_ptr<Link> make_tcp_link(const LinkContext& context);

}  // namespace tutti::runtime
