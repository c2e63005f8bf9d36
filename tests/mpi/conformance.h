// What the parts of the conformance program share. It is plain MPI, and knows nothing of Tutti but its
// counts.
#pragma once

#include <mpi.h>
#include <stddef.h>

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

/// One small allreduce.
void expect_sum(MPI_Comm comm, int offset);

void check_movement(Group group);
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
