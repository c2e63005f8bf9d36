// What the parts of the conformance program share. It is plain MPI, and knows nothing of Tutti but its
// counts.
#pragma once

#include <mpi.h>
#include <stddef.h>

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define INIT(Name) MPI_##Name##_init
#else
#include <mpi-ext.h>
#define INIT(Name) MPIX_##Name##_init
#endif

enum { MOST_RANKS = 16 };

typedef struct {
  MPI_Comm comm;
  int rank;
  int size;
} Group;

Group group_of(MPI_Comm comm);

/// Ends the job with a message that has the place and the formatted text.
#define EXPECT(condition, ...) ((condition) ? (void)0 : fail(__FILE__, __LINE__, __VA_ARGS__))
__attribute__((format(printf, 3, 4), noreturn)) void fail(const char* file, int line, const char* format,
                                                          ...);

/// Zeroed; ends the job if there is no memory.
void* allocate(size_t count, size_t bytes);

/// The form in which COLLECTIVE makes its calls.
typedef enum { BLOCKING, NON_BLOCKING, PERSISTENT } Form;
extern Form form;

/// Starts the request if it is persistent, waits for it, and frees it. Returns the first error code.
int finish(int code, MPI_Request* request);
extern MPI_Request latest_request;

#define COLLECTIVE(Name, name, ...)                                         \
  (form == BLOCKING ? MPI_##Name(__VA_ARGS__)                               \
   : form == NON_BLOCKING                                                   \
       ? finish(MPI_I##name(__VA_ARGS__, &latest_request), &latest_request) \
       : finish(INIT(Name)(__VA_ARGS__, MPI_INFO_NULL, &latest_request), &latest_request))

/// One small allreduce.
void expect_sum(MPI_Comm comm, int offset);

void check_movement(Group group);
void check_transposes(Group group);
void check_reductions(Group group);

void check_progress(Group world);
void check_communicator_kinds(Group world);
void check_reused_handles(Group world);
void check_threads(Group world);
void check_absolute_addresses(Group world);
void check_gaps_of_pairs(Group world);
void check_other_folder(Group world);
void check_large_count_forms(Group world);
void check_passing_through(Group world);
void check_errors(Group world);
void check_failed_set_up(Group world);
void check_churn(Group world);
void check_many_alive(Group world);
void check_spawned(Group world);
void check_every_maker(Group world);
void check_made_among_members(Group world);
void check_every_ending(Group world);
void check_first_calls(Group world);
void check_session(Group world);

void check_starved_sends(Group world);
void check_passive_target(Group world);
void check_longer_receives(Group world);
void check_leniencies(Group world);
void check_allocation(Group world);

void check_request_calls(Group world);
void check_freeing_meanwhile(Group world);
void check_background(Group world);
void check_request_threads(Group world);
void check_persistent_order(Group world);
void check_many_pending(Group world);

void check_gpu_buffers(Group world);
