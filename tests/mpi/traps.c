// Legal programs that break a careless interposer, and faulty ones that must reach the error handler.
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mpi/conformance.h"

void expect_sum(MPI_Comm comm, int offset) {
  const Group group = group_of(comm);
  int value = group.rank + offset;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
  EXPECT(value == group.size * (group.size - 1) / 2 + group.size * offset, "the sum is %d", value);
}

/// Rank 0's send ends only if rank 1 drives the MPI library from inside the barrier.
void check_progress(Group world) {
  enum { BYTES = 1 << 20 };
  char* data = allocate(BYTES, 1);
  MPI_Barrier(world.comm);
  if (world.rank == 0) {
    data[BYTES - 1] = 7;
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, world.comm, MPI_STATUS_IGNORE);
    MPI_Ssend(data, BYTES, MPI_BYTE, 1, 0, world.comm);
  }
  MPI_Request request = MPI_REQUEST_NULL;
  if (world.rank == 1) {
    MPI_Irecv(data, BYTES, MPI_BYTE, 0, 0, world.comm, &request);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, world.comm);
  }
  MPI_Barrier(world.comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(world.rank != 1 || data[BYTES - 1] == 7, "the message was lost");
  free(data);
}

static void keep_left(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  memcpy(inout, in, *count * sizeof(int));
}

static void keep_larger(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  for (int *left = in, *right = inout, i = 0; i < *count; ++i)
    right[i] = left[i] > right[i] ? left[i] : right[i];
}

/// Both MPI libraries give a freed handle to the next object.
void check_reused_handles(Group world) {
  for (int round = 0; round < 4; ++round) {
    const int odd = round % 2;
    MPI_Comm comm;
    MPI_Comm_split(world.comm, odd ? world.rank % 2 : 0, -world.rank, &comm);
    expect_sum(comm, round);
    PMPI_Comm_free(&comm);

    MPI_Datatype type;
    MPI_Type_vector(2, 1, 1 + odd, MPI_INT, &type);
    MPI_Type_commit(&type);
    int data[3] = {world.rank, world.rank, world.rank};
    MPI_Bcast(data, 1, type, 0, world.comm);
    EXPECT(data[0] == 0 && data[1 + odd] == 0 && data[2 - odd] == world.rank, "round %d", round);
    MPI_Type_free(&type);

    MPI_Op op;
    MPI_Op_create(odd ? keep_left : keep_larger, !odd, &op);
    MPI_Allreduce(&world.rank, data, 1, MPI_INT, op, world.comm);
    EXPECT(data[0] == (odd ? 0 : world.size - 1), "round %d gave %d", round, data[0]);
    MPI_Op_free(&op);
  }
}

static void* sum_repeatedly(void* comm) {
  for (int round = 0; round < 3; ++round) {
    MPI_Comm copy;
    MPI_Comm_dup(*(MPI_Comm*)comm, &copy);
    for (int call = 0; call < 30; ++call) expect_sum(call % 2 ? copy : *(MPI_Comm*)comm, call);
    MPI_Comm_free(&copy);
  }
  return NULL;
}

/// As the first case of a run, this makes the threads race to start the interposer.
void check_threads(Group world) {
  enum { THREADS = 3 };
  MPI_Comm comms[THREADS];
  pthread_t threads[THREADS];
  for (int t = 0; t < THREADS; ++t) MPI_Comm_dup(world.comm, &comms[t]);
  for (int t = 0; t < THREADS; ++t)
    EXPECT(pthread_create(&threads[t], NULL, sum_repeatedly, &comms[t]) == 0, "no thread");
  for (int t = 0; t < THREADS; ++t) pthread_join(threads[t], NULL);
  for (int t = 0; t < THREADS; ++t) MPI_Comm_free(&comms[t]);
}

/// MPI_BOTTOM on one rank; a pair type, which has a gap, on the others.
void check_absolute_addresses(Group world) {
  struct {
    short value;
    int index;
  } pair = {0, 0};
  short value = 3;
  int index = 4;
  MPI_Aint addresses[2];
  MPI_Get_address(&value, &addresses[0]);
  MPI_Get_address(&index, &addresses[1]);
  MPI_Datatype type;
  MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_SHORT, MPI_INT}, &type);
  MPI_Type_commit(&type);
  for (int root = 0; root < 2; ++root) {
    if (world.rank == 0) MPI_Bcast(MPI_BOTTOM, 1, type, root, world.comm);
    if (world.rank != 0) MPI_Bcast(&pair, 1, MPI_SHORT_INT, root, world.comm);
    if (world.rank == 0) EXPECT(value == 3 && index == 4 + root, "got %d and %d", value, index);
    if (world.rank != 0) EXPECT(pair.value == 3 && pair.index == 4 + root, "got %d", pair.index);
    ++pair.index;
  }
  MPI_Type_free(&type);
}

static void keep_left_pair(void* in, void* inout, int* count, MPI_Datatype* type) {
  MPI_Sendrecv(in, *count, *type, 0, 0, inout, *count, *type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/// The pair ends where readable memory does, and the gap inside it, if any, holds other data.
static void check_pair(Group world, MPI_Datatype type, MPI_Op op, char* input_end, char* output_end) {
  int size = 0;
  MPI_Aint start = 0;
  MPI_Aint length = 0;
  MPI_Type_size(type, &size);
  MPI_Type_get_true_extent(type, &start, &length);
  char* input = memset(input_end - length, 0, length);
  char* output = memset(output_end - length, 'x', length);
  memcpy(input_end - sizeof(int), &(int){world.rank + 5}, sizeof(int));
  MPI_Allreduce(input, output, 1, type, op, world.comm);
  EXPECT(output[0] == 0 && memcmp(output_end - sizeof(int), &(int){5}, sizeof(int)) == 0, "a wrong pair");
  for (MPI_Aint i = size; i < length; ++i) EXPECT(output[i - sizeof(int)] == 'x', "a gap was written");
}

void check_gaps_of_pairs(Group world) {
  const size_t page = getpagesize();
  char* pages = mmap(NULL, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(pages != MAP_FAILED, "out of memory");
  for (size_t i = 0; i < 4; i += 2) mprotect(pages + i * page, page, PROT_READ | PROT_WRITE);
  MPI_Op own;
  MPI_Op_create(keep_left_pair, 0, &own);
  const MPI_Datatype types[] = {MPI_SHORT_INT, MPI_LONG_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT};
  for (size_t i = 0; i < 4; ++i) {
    check_pair(world, types[i], MPI_MINLOC, pages + page, pages + 3 * page);
    check_pair(world, types[i], own, pages + page, pages + 3 * page);
  }
  MPI_Op_free(&own);
  munmap(pages, 4 * page);
}

/// As the first case of a run, this leaves the folder that the preload's path starts from.
void check_other_folder(Group world) {
  EXPECT(chdir("/") == 0, "can't change folders");
  expect_sum(world.comm, 0);
}

/// Rank 0 calls the large-count form, where there is one, and the others the usual one.
void check_large_count_forms(Group world) {
  int all[MOST_RANKS] = {0};
  int counts[MOST_RANKS];
  int places[MOST_RANKS];
  for (int rank = 0; rank < world.size; ++rank) {
    counts[rank] = 1;
    places[rank] = world.size - 1 - rank;
  }
#if MPI_VERSION >= 4
  MPI_Count large_counts[MOST_RANKS];
  MPI_Aint large_places[MOST_RANKS];
  for (int rank = 0; rank < world.size; ++rank) {
    large_counts[rank] = counts[rank];
    large_places[rank] = places[rank];
  }
  if (world.rank == 0) {
    MPI_Allgatherv_c(&world.rank, 1, MPI_INT, all, large_counts, large_places, MPI_INT, world.comm);
  } else
#endif
    MPI_Allgatherv(&world.rank, 1, MPI_INT, all, counts, places, MPI_INT, world.comm);
  for (int rank = 0; rank < world.size; ++rank) EXPECT(all[places[rank]] == rank, "block %d", rank);
}

static int handled_code;

static void note_error(MPI_Comm* comm, int* code, ...) {
  (void)comm;
  EXPECT(handled_code == MPI_SUCCESS, "the handler was called twice");
  handled_code = *code;
}

/// Stands for the class that Tutti adds to MPI's.
enum { ADDED_CLASS = -1 };

static void expect_error(int code, int expected_class) {
  int class = 0;
  int length = 0;
  char text[MPI_MAX_ERROR_STRING];
  EXPECT(code != MPI_SUCCESS && handled_code == code, "returned %d; the handler got %d", code, handled_code);
  MPI_Error_class(code, &class);
  MPI_Error_string(code, text, &length);
  EXPECT(expected_class == ADDED_CLASS ? strstr(text, "tutti: ") != NULL : class == expected_class,
         "class %d: %s", class, text);
  handled_code = MPI_SUCCESS;
}

static MPI_Comm copy_with_handler(MPI_Comm original) {
  MPI_Comm comm;
  MPI_Errhandler handler;
  MPI_Comm_dup(original, &comm);
  MPI_Comm_create_errhandler(note_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  return comm;
}

/// Passes 1 call through, for the MPI library to reject.
void check_errors(Group world) {
  MPI_Comm comm = copy_with_handler(world.comm);
  double in[8] = {0};
  double out[8];
  expect_error(MPI_Bcast(in, 1, MPI_DOUBLE, world.size, comm), MPI_ERR_ROOT);
  expect_error(MPI_Bcast(in, -1, MPI_DOUBLE, 0, comm), MPI_ERR_COUNT);
  expect_error(MPI_Bcast(in, 1, MPI_DATATYPE_NULL, 0, comm), MPI_ERR_TYPE);
  expect_error(MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_OP_NULL, comm), MPI_ERR_OP);
  expect_error(MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_BAND, comm), MPI_ERR_OP);
  expect_error(MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_DOUBLE, MPI_SUM, comm), MPI_ERR_BUFFER);
  expect_error(MPI_Allgather(in, 2, MPI_DOUBLE, out, 1, MPI_DOUBLE, comm), MPI_ERR_TRUNCATE);
  expect_error(MPI_Allreduce(NULL, out, 1, MPI_DOUBLE_INT, MPI_MINLOC, comm), MPI_ERR_BUFFER);
  MPI_Datatype uncommitted[2];
  MPI_Type_vector(2, 1, 2, MPI_DOUBLE, &uncommitted[0]);
  MPI_Type_contiguous(2, MPI_DOUBLE, &uncommitted[1]);
  for (int i = 0; i < 2; ++i) {
    expect_error(MPI_Allgather(in, 1, uncommitted[i], out, 2, MPI_DOUBLE, comm), MPI_ERR_TYPE);
    expect_error(MPI_Allgather(in, 2, MPI_DOUBLE, out, 1, uncommitted[i], comm), MPI_ERR_TYPE);
    expect_error(MPI_Bcast(in, 1, uncommitted[i], 0, comm), MPI_ERR_TYPE);
    MPI_Type_free(&uncommitted[i]);
  }
  expect_sum(comm, 0);
  expect_error(MPI_Allreduce(in, out, world.rank == 1 ? 6 : 8, MPI_DOUBLE, MPI_SUM, comm), ADDED_CLASS);
  expect_error(MPI_Barrier(comm), ADDED_CLASS);
  MPI_Comm_free(&comm);
  expect_sum(world.comm, 0);
}

/// For a run with a faulty setting, on any of the ranks.
void check_failed_set_up(Group world) {
  MPI_Comm comm = copy_with_handler(world.comm);
  for (int call = 0; call < 2; ++call) expect_error(MPI_Barrier(comm), ADDED_CLASS);
  MPI_Comm_free(&comm);
}
