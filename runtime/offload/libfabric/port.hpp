// A port as a libfabric endpoint.
#pragma once

#include "runtime/offload/libfabric/library.hpp"
#include "runtime/offload/provider.hpp"

namespace tutti::runtime::offload {

/// The library and the domain must outlive it.
std::unique_ptr<Port> make_port(const Library& library, fid_domain& domain, Info info);

}  // namespace tutti::runtime::offload
