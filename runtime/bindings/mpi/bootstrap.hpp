// Makes a Tutti communicator out of an MPI communicator, through the MPI library.
#pragma once

#include <mpi.h>

#include <tutti/tutti.hpp>

#include "runtime/bindings/mpi/reason.hpp"

namespace tutti::mpi {

/// What communicators may come to hold, if each of them needs a link to every peer.
struct Load {
  std::int64_t communicators = 0;
  std::int64_t mappings = 0;
  std::int64_t descriptors = 0;
};

struct Admission {
  Reason refusal = nullptr;
  Load load = {};  ///< That of the new communicator.
};

/// Collective, with the same verdict on all ranks. `held` is the load that this process has already.
Admission admit(MPI_Comm comm, const Load& held);

/// A context that keeps the MPI library's own traffic moving, and that waits for ever unless told otherwise.
Context make_context();

/// Collective.
Communicator make_communicator(MPI_Comm comm, const Context& context);

}  // namespace tutti::mpi
