// The MPI symbols that the interposer stands in for. Shared by the preloaded library and its core.
#pragma once

#include <mpi.h>

/// One rank's MPI_Bcast may meet another's MPI_Bcast_c, so where the large-count forms exist, both are
/// handled.
#define TUTTI_MPI_HAS_LARGE_COUNTS (MPI_VERSION >= 4)

/// The standard ABI of MPI 5 has no conversion of Fortran's handles in its header.
#ifdef MPI_ABI_VERSION
#define TUTTI_MPI_HAS_FORTRAN 0
#else
#define TUTTI_MPI_HAS_FORTRAN 1
#endif

/// Open MPI's Fortran library always calls PMPI. MPICH's calls the C symbols, but for the procedures of
/// mpi_f08 that have no buffer.
#if defined(OPEN_MPI) && TUTTI_MPI_HAS_FORTRAN
#define TUTTI_MPI_FORTRAN_BYPASSES_C 1
#else
#define TUTTI_MPI_FORTRAN_BYPASSES_C 0
#endif

/// Calls X(C prefix, Fortran prefix, ...) if the library has persistent collectives. Open MPI 4 has them as
/// an extension, and Open MPI 5 has them although it claims only MPI 3.1.
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define TUTTI_MPI_IF_PERSISTENT(X, ...) X(MPI, mpi, __VA_ARGS__)
#elif OMPI_MAJOR_VERSION == 4
#define TUTTI_MPI_IF_PERSISTENT(X, ...) X(MPIX, mpix, __VA_ARGS__)
#else
#define TUTTI_MPI_IF_PERSISTENT(X, ...)
#endif

/// X(C name, lower-case name, arguments in C) for each collective that has buffers.
#define TUTTI_MPI_COLLECTIVES(X)       \
  X(Bcast, bcast, 5)                   \
  X(Reduce, reduce, 7)                 \
  X(Allreduce, allreduce, 6)           \
  X(Scan, scan, 6)                     \
  X(Exscan, exscan, 6)                 \
  X(Gather, gather, 8)                 \
  X(Gatherv, gatherv, 9)               \
  X(Scatter, scatter, 8)               \
  X(Scatterv, scatterv, 9)             \
  X(Allgather, allgather, 7)           \
  X(Allgatherv, allgatherv, 8)         \
  X(Alltoall, alltoall, 7)             \
  X(Alltoallv, alltoallv, 9)           \
  X(Alltoallw, alltoallw, 9)           \
  X(Reduce_scatter, reduce_scatter, 6) \
  X(Reduce_scatter_block, reduce_scatter_block, 6)

// The functions in the lists below go on to the next library, and the core acts before or after that. Each
// entry is X(C name, lower-case name, arguments in C, the core's hook).

/// The non-blocking forms of MPI_Comm_dup need no hook, since an attribute follows every copy.
#define TUTTI_MPI_COMMUNICATOR_HOOKS(X)                                    \
  X(Comm_dup, comm_dup, 2, make_copy)                                      \
  X(Comm_dup_with_info, comm_dup_with_info, 3, make_copy)                  \
  X(Comm_split, comm_split, 4, make_part)                                  \
  X(Comm_split_type, comm_split_type, 5, make_part)                        \
  X(Comm_create, comm_create, 3, make_part)                                \
  X(Cart_create, cart_create, 6, make_part)                                \
  X(Cart_sub, cart_sub, 3, make_part)                                      \
  X(Graph_create, graph_create, 6, make_part)                              \
  X(Dist_graph_create, dist_graph_create, 9, make_part)                    \
  X(Dist_graph_create_adjacent, dist_graph_create_adjacent, 10, make_part) \
  X(Comm_create_group, comm_create_group, 4, make_among_members)           \
  X(Intercomm_merge, intercomm_merge, 3, merge)                            \
  X(Comm_free, comm_free, 1, end_communicator)                             \
  X(Comm_disconnect, comm_disconnect, 1, end_communicator)

#if MPI_VERSION > 4 || (MPI_VERSION == 4 && MPI_SUBVERSION >= 1)
#define TUTTI_MPI_STATUS_HOOKS(X)                                  \
  X(Request_get_status_all, request_get_status_all, 4, test_array) \
  X(Request_get_status_any, request_get_status_any, 5, test_array) \
  X(Request_get_status_some, request_get_status_some, 5, test_array)
#else
#define TUTTI_MPI_STATUS_HOOKS(X)
#endif

/// A call that has been started depends on all of these.
#define TUTTI_MPI_REQUEST_HOOKS(X)                         \
  X(Wait, wait, 2, wait_for_one)                           \
  X(Waitall, waitall, 3, wait_for_all)                     \
  X(Waitany, waitany, 4, wait_for_any)                     \
  X(Waitsome, waitsome, 5, wait_for_some)                  \
  X(Test, test, 3, test_one)                               \
  X(Testall, testall, 4, test_array)                       \
  X(Testany, testany, 5, test_array)                       \
  X(Testsome, testsome, 5, test_array)                     \
  X(Request_get_status, request_get_status, 3, get_status) \
  TUTTI_MPI_STATUS_HOOKS(X)                                \
  X(Start, start, 1, start_one)                            \
  X(Startall, startall, 2, start_all)                      \
  X(Request_free, request_free, 1, free_request)           \
  X(Type_free, type_free, 1, free_datatype)                \
  X(Op_free, op_free, 1, free_operator)

#define TUTTI_MPI_MEMORY_HOOKS(X)             \
  X(Alloc_mem, alloc_mem, 3, allocate_memory) \
  X(Free_mem, free_mem, 1, free_memory)

/// X(symbol, arguments). Fortran and the profilers ahead of us start MPI through PMPI.
#define TUTTI_MPI_INITIALIZERS(X) X(MPI_Init, 2) X(PMPI_Init, 2) X(MPI_Init_thread, 4) X(PMPI_Init_thread, 4)

/// X(symbol, arguments, the core's hook) for the one other symbol of the profiling interface that the
/// interposer defines. Unseen, it would look like MPI_Comm_dup under Open MPI.
#define TUTTI_MPI_PROFILING_HOOKS(X) X(PMPI_Comm_create_group, 4, make_among_members)

/// What the preloaded library knows of the order in which the process looks symbols up.
typedef struct {
  /// The definition that follows ours: a profiler's or the MPI library's. Null if there is none.
  void* (*next)(const char* symbol);
  /// Whether the program or a profiler defines the symbol ahead of us, so that we miss its calls.
  int (*is_shadowed)(const char* symbol);
} TuttiMpiLoader;

/// The core's only export: its function for an MPI symbol, or null to leave the symbol to the next library.
typedef void* TuttiMpiEntry(const char* symbol, const TuttiMpiLoader* loader);
