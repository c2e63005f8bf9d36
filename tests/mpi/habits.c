// What working programs rely on, whether or not the standard promises it.
#define _DEFAULT_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/mpi/conformance.h"

/// Rank 0 has a send pending, and only collectives can move it: in a tight loop, and when it always comes
/// last.
void check_starved_sends(Group world) {
  enum { RUNS = 1024, RUN = 64, MOST_ROUNDS = 2000 };
  double* data = allocate(2 * RUNS * RUN, sizeof(double));
  MPI_Datatype strided;
  MPI_Type_vector(RUNS, RUN, 2 * RUN, MPI_DOUBLE, &strided);
  MPI_Type_commit(&strided);
  for (int pause = 0; pause <= 2000; pause += 2000) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (world.rank == 0) MPI_Isend(data, 1, strided, 1, 0, world.comm, &request);
    if (world.rank == 1) MPI_Irecv(data, 1, strided, 0, 0, world.comm, &request);
    for (int done = 0, round = 0; !done; ++round) {
      EXPECT(pause == 0 || round < MOST_ROUNDS, "the message has not arrived");
      if (world.rank == 1) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      if (world.rank == 0 && pause != 0) usleep(pause);
      MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, world.comm);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Type_free(&strided);
  free(data);
}

void check_passive_target(Group world) {
  enum { ADDITIONS = 20 };
  // MPICH 4.0 misplaces a window that is not aligned so.
  static _Alignas(64) long cell;
  const long one = 1;
  long seen = 0;
  MPI_Win window;
  MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, world.comm, &window);
  for (int i = 0; world.rank == 1 && i < ADDITIONS; ++i) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Fetch_and_op(&one, &seen, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_unlock(0, window);
  }
  MPI_Barrier(world.comm);
  MPI_Win_free(&window);
  EXPECT(world.rank != 0 || cell == ADDITIONS, "the cell holds %ld", cell);
}

typedef enum { GATHER, GATHERV, SCATTERV, ALLTOALLV, KINDS } Kind;

/// Each rank sends `sent` ints into rows with room for `room`. With `in_pairs`, the receiver's elements are
/// two ints with a gap between them, so an odd `sent` ends inside one.
static void check_longer_receive(Group world, Kind kind, int sent, int room, bool in_pairs) {
  MPI_Datatype type = MPI_INT;
  if (in_pairs) MPI_Type_vector(2, 1, 2, MPI_INT, &type), MPI_Type_commit(&type);
  const int elements = in_pairs ? room / 2 : room;
  const int row_length = in_pairs ? 3 * elements : room;
  int sent_counts[MOST_RANKS];
  int sent_places[MOST_RANKS];
  int counts[MOST_RANKS];
  int places[MOST_RANKS];
  for (int rank = 0; rank < world.size; ++rank)
    sent_counts[rank] = sent, sent_places[rank] = 0, counts[rank] = elements, places[rank] = rank * elements;
  int* in = allocate(sent, sizeof(int));
  int* out = allocate((size_t)world.size * row_length, sizeof(int));
  int* expected = allocate((size_t)world.size * row_length, sizeof(int));
  for (int i = 0; i < sent; ++i) in[i] = MOST_RANKS * i + world.rank;
  for (int i = 0; i < world.size * row_length; ++i) out[i] = expected[i] = -i;
  const int rows = kind == SCATTERV ? 1 : kind == ALLTOALLV || world.rank == 0 ? world.size : 0;
  for (int from = 0; from < rows; ++from) {
    for (int i = 0; i < sent; ++i)
      expected[from * row_length + (in_pairs ? i / 2 * 3 + i % 2 * 2 : i)] = MOST_RANKS * i + from;
  }

  MPI_Comm comm = world.comm;
  if (kind == GATHER) COLLECTIVE(Gather, gather, in, sent, MPI_INT, out, elements, type, 0, comm);
  if (kind == GATHERV) COLLECTIVE(Gatherv, gatherv, in, sent, MPI_INT, out, counts, places, type, 0, comm);
  if (kind == SCATTERV)
    COLLECTIVE(Scatterv, scatterv, in, sent_counts, sent_places, MPI_INT, out, elements, type, 0, comm);
  if (kind == ALLTOALLV)
    COLLECTIVE(Alltoallv, alltoallv, in, sent_counts, sent_places, MPI_INT, out, counts, places, type, comm);
  for (int i = 0; i < world.size * row_length; ++i)
    EXPECT(out[i] == expected[i], "kind %d, %d of %d, pairs %d: %d at %d", kind, sent, room, in_pairs, out[i],
           i);
  if (in_pairs) MPI_Type_free(&type);
  free(in);
  free(out);
  free(expected);
}

/// The last lengths fill the rows, which shows that a short row leaves no trace.
void check_longer_receives(Group world) {
  static const int lengths[][2] = {{3, 8}, {3, 40000}, {30001, 40000}, {8, 8}};
  for (Kind kind = GATHER; kind < KINDS; ++kind) {
    for (size_t index = 0; index < 2 * (sizeof lengths / sizeof *lengths); ++index)
      check_longer_receive(world, kind, lengths[index / 2][0], lengths[index / 2][1], index % 2);
  }
}

static void check_reduce_scatter_tails(Group world) {
  enum { LENGTH = MOST_RANKS * MOST_RANKS };
  int data[LENGTH];
  int counts[MOST_RANKS];
  for (int rank = 0; rank < world.size; ++rank) counts[rank] = rank + 1;
  for (int even = 0; even < 2; ++even) {
    for (int i = 0; i < LENGTH; ++i) data[i] = 1;
    if (even) MPI_Reduce_scatter_block(MPI_IN_PLACE, data, 2, MPI_INT, MPI_SUM, world.comm);
    if (!even) MPI_Reduce_scatter(MPI_IN_PLACE, data, counts, MPI_INT, MPI_SUM, world.comm);
    const int result = even ? 2 : counts[world.rank];
    for (int i = 0; i < LENGTH; ++i) EXPECT(data[i] == (i < result ? world.size : 1), "%d at %d", data[i], i);
  }
}

/// Neighbors share a border point.
static void check_overlapping_rows(Group world) {
  const int mine[3] = {2 * world.rank, 2 * world.rank + 1, 2 * world.rank + 2};
  int counts[MOST_RANKS];
  int places[MOST_RANKS];
  for (int rank = 0; rank < world.size; ++rank) counts[rank] = 3, places[rank] = 2 * rank;
  for (int rooted = 0; rooted < 2; ++rooted) {
    int all[2 * MOST_RANKS + 1] = {0};
    if (rooted) MPI_Gatherv(mine, 3, MPI_INT, all, counts, places, MPI_INT, 0, world.comm);
    if (!rooted) MPI_Allgatherv(mine, 3, MPI_INT, all, counts, places, MPI_INT, world.comm);
    for (int i = 0; i <= 2 * world.size && (!rooted || world.rank == 0); ++i)
      EXPECT(all[i] == i, "%d at %d", all[i], i);
  }
}

static void check_rows_at_one_place(Group world) {
  int counts[MOST_RANKS];
  const int places[MOST_RANKS] = {0};
  int sender = -1;
  for (int rank = 0; rank < world.size; ++rank) counts[rank] = 1;
  MPI_Alltoallv(&world.rank, counts, places, MPI_INT, &sender, counts, places, MPI_INT, world.comm);
  EXPECT(sender == world.size - 1, "the row of rank %d has won", sender);
}

static void check_skipped_empty_calls(Group world) {
  int in = 0;
  int out = 0;
  const int zeros[MOST_RANKS] = {0};
  if (world.rank == 0) {
    MPI_Bcast(&in, 0, MPI_INT, 0, world.comm);
    MPI_Allreduce(&in, &out, 0, MPI_INT, MPI_SUM, world.comm);
    MPI_Alltoall(&in, 0, MPI_INT, &out, 0, MPI_INT, world.comm);
    MPI_Allgatherv(&in, 0, MPI_INT, &out, zeros, zeros, MPI_INT, world.comm);
    MPI_Reduce_scatter(&in, &out, zeros, MPI_INT, MPI_SUM, world.comm);
  }
  expect_sum(world.comm, 0);
}

static void check_mixed_signs(Group world) {
  const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_BXOR, MPI_LOR};
  const int odd = world.size % 2;
  const int expected[] = {-world.size, odd ? -1 : 1, odd ? -1 : 0, 1};
  for (int index = 0; index < 4; ++index) {
    int value = -1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, world.rank == 0 ? MPI_UNSIGNED : MPI_INT, ops[index], world.comm);
    EXPECT(value == expected[index], "operator %d gave %d", index, value);
  }
  unsigned largest = world.rank == 1 ? UINT32_MAX : 1;
  MPI_Allreduce(MPI_IN_PLACE, &largest, 1, MPI_UNSIGNED, MPI_MAX, world.comm);
  EXPECT(largest == UINT32_MAX, "the maximum is %u", largest);
}

void check_leniencies(Group world) {
  check_reduce_scatter_tails(world);
  check_overlapping_rows(world);
  check_rows_at_one_place(world);
  check_skipped_empty_calls(world);
  check_mixed_signs(world);
}

/// MPI_Free_mem must also take what the library has allocated.
void check_allocation(Group world) {
  enum { LENGTH = 1 << 17 };
  int* in = NULL;
  int* out = NULL;
  MPI_Alloc_mem(LENGTH * sizeof(int), MPI_INFO_NULL, (void*)&in);
  PMPI_Alloc_mem(LENGTH * sizeof(int), MPI_INFO_NULL, (void*)&out);
  EXPECT((uintptr_t)in % 64 == 0, "Tutti's allocator aligns to 64 bytes");
  for (int i = 0; i < LENGTH; ++i) in[i] = i;
  MPI_Allreduce(in, out, LENGTH, MPI_INT, MPI_SUM, world.comm);
  for (int i = 0; i < LENGTH; ++i) EXPECT(out[i] == world.size * i, "%d at %d", out[i], i);
  MPI_Free_mem(in);
  MPI_Free_mem(out);
}
