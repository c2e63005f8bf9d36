// Why a call is left to the MPI library. Every rank of a communicator finds the same reason.
#pragma once

namespace tutti::mpi {

/// Null if Tutti takes the call.
using Reason = const char*;

namespace reasons {

inline constexpr Reason undefined_reduction = "an operator that MPI does not define for the datatype";
inline constexpr Reason too_many_operands = "too many operands for an operator that the library computes";
inline constexpr Reason requests_unseen = "a profiler ahead of Tutti takes the requests";
inline constexpr Reason other_gpu_runtime = "a GPU runtime other than CUDA";
inline constexpr Reason no_communicator = "no communicator, or no MPI_Init";
inline constexpr Reason intercommunicator = "intercommunicator";
inline constexpr Reason outside_job = "processes from outside the job";
inline constexpr Reason unknown_origin = "the communicator was made by a session or through PMPI";
inline constexpr Reason being_freed = "the communicator is being freed";
inline constexpr Reason too_many_descriptors = "too many communicators for ulimit -n";

}  // namespace reasons
}  // namespace tutti::mpi
