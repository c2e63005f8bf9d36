// A link over TCP holds a descriptor, so the communicators that span hosts share a budget of them. One that
// would exceed it is left to the MPI library, where otherwise a later call of it might fail.
#pragma once

#include <mpi.h>

#include <cstdint>

namespace tutti::mpi {

/// One communicator's share of the budget, which it gives back when it ends.
class Allowance {
 public:
  Allowance() = default;
  ~Allowance();
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;

  /// Asks for a link to each of this rank's `remote_peers`, and gives the same answer on all ranks of `comm`.
  /// It is collective, unless there are no such peers.
  bool request(MPI_Comm comm, std::int64_t remote_peers);

 private:
  std::int64_t descriptors_ = 0;
};

}  // namespace tutti::mpi
