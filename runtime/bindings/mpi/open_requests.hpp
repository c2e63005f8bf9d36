// Generalized requests of the MPI library that have not been completed. Making and freeing one costs as much
// as a short collective, so those that were never completed are used again. Thread-safe.
#pragma once

#include <mpi.h>

namespace tutti::mpi {

/// Once it has been completed, its status is that of a null request.
MPI_Request take_open_request();
/// For one that is still open, and that the application no longer holds.
void give_back_open_request(MPI_Request request);
/// In MPI_Finalize.
void free_open_requests();

}  // namespace tutti::mpi
