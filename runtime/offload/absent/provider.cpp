// Stands in for libfabric/ in a build without that library.
#include "runtime/offload/provider.hpp"

namespace tutti::runtime::offload {

std::unique_ptr<Provider> open_provider(const Settings& /*settings*/) {
  throw Error(Cause::unavailable, "Tutti was built without libfabric");
}

}  // namespace tutti::runtime::offload
