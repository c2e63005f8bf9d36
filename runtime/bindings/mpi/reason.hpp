// Why a call is left to the MPI library. Every rank of a communicator finds the same reason.
#pragma once

namespace tutti::mpi {

/// Null if Tutti takes the call.
using Reason = const char*;

namespace reasons {

inline constexpr Reason non_blocking = "non-blocking";
inline constexpr Reason datatype_per_rank = "a datatype for each rank";
inline constexpr Reason undefined_reduction = "an operator that MPI does not define for the datatype";
inline constexpr Reason no_communicator = "no communicator, or no MPI_Init";
inline constexpr Reason intercommunicator = "intercommunicator";
inline constexpr Reason outside_job = "processes from outside the job";
inline constexpr Reason being_freed = "the communicator is being freed";
inline constexpr Reason too_many_communicators = "too many communicators";
inline constexpr Reason too_many_mappings = "too many communicators for vm.max_map_count";
inline constexpr Reason too_many_descriptors = "too many communicators for ulimit -n";

}  // namespace reasons
}  // namespace tutti::mpi
