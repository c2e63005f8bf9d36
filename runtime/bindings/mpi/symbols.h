// The MPI symbols that the interposer stands in for. Shared by the preloaded library and its core.
#pragma once

#include <mpi.h>

/// X(C name, lower-case name, arguments, one more) for each collective that has buffers. Its Fortran form and
/// its non-blocking form both take one more argument.
#define TUTTI_MPI_COLLECTIVES(X)          \
  X(Bcast, bcast, 5, 6)                   \
  X(Reduce, reduce, 7, 8)                 \
  X(Allreduce, allreduce, 6, 7)           \
  X(Scan, scan, 6, 7)                     \
  X(Exscan, exscan, 6, 7)                 \
  X(Gather, gather, 8, 9)                 \
  X(Gatherv, gatherv, 9, 10)              \
  X(Scatter, scatter, 8, 9)               \
  X(Scatterv, scatterv, 9, 10)            \
  X(Allgather, allgather, 7, 8)           \
  X(Allgatherv, allgatherv, 8, 9)         \
  X(Alltoall, alltoall, 7, 8)             \
  X(Alltoallv, alltoallv, 9, 10)          \
  X(Reduce_scatter, reduce_scatter, 6, 7) \
  X(Reduce_scatter_block, reduce_scatter_block, 6, 7)

/// One rank's MPI_Bcast may meet another's MPI_Bcast_c, so where the large-count forms exist, both are
/// handled.
#define TUTTI_MPI_HAS_LARGE_COUNTS (MPI_VERSION >= 4)

/// Open MPI's Fortran library always calls PMPI. MPICH's calls the C symbols, but for the procedures of
/// mpi_f08 that have no buffer.
#ifdef OPEN_MPI
#define TUTTI_MPI_FORTRAN_BYPASSES_C 1
#else
#define TUTTI_MPI_FORTRAN_BYPASSES_C 0
#endif

/// The core's only export: its function for an MPI symbol, or null to leave the symbol to the MPI library.
typedef void* TuttiMpiEntry(const char* symbol);
