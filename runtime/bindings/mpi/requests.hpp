// The operations whose requests the application holds.
#pragma once

#include <atomic>
#include <memory>

#include "runtime/bindings/mpi/operation.hpp"

namespace tutti::mpi {

/// While there are none, the functions that take requests go straight to the next library.
inline constinit std::atomic<std::size_t> operation_count{0};

/// Keeps a non-blocking call until it is done, and a persistent one until its request is freed.
void add_operation(std::unique_ptr<Operation> operation);

}  // namespace tutti::mpi
