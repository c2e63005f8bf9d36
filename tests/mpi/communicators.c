// Communicators of every kind, and in great numbers.
#define _GNU_SOURCE
#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/mpi/conformance.h"

static int sum_on_world(MPI_Comm comm, int key, void* value, void* extra) {
  (void)comm, (void)key, (void)value, (void)extra;
  expect_sum(MPI_COMM_WORLD, 1);
  return MPI_SUCCESS;
}

static int sum_on_owner(MPI_Comm comm, int key, void* value, void* extra) {
  (void)key, (void)value, (void)extra;
  expect_sum(comm, 1);
  return MPI_SUCCESS;
}

static void call_when_freed(MPI_Comm comm, MPI_Comm_delete_attr_function* callback) {
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &key, NULL);
  MPI_Comm_set_attr(comm, key, NULL);
  MPI_Comm_free_keyval(&key);
}

/// Rank 0 frees the communicator before it lets rank 1 do so.
static void free_in_turn(Group world, MPI_Comm* comm) {
  if (world.rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, world.comm, MPI_STATUS_IGNORE);
  MPI_Comm_free(comm);
  if (world.rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 0, world.comm);
}

void check_communicator_kinds(Group world) {
  // This one runs inside MPI_Finalize.
  call_when_freed(MPI_COMM_SELF, sum_on_world);
  check_movement(group_of(MPI_COMM_SELF));
  expect_sum(MPI_COMM_SELF, 5);

  MPI_Comm comm;
  MPI_Comm_split(world.comm, world.rank == 2 ? MPI_UNDEFINED : 0, -world.rank, &comm);
  if (comm != MPI_COMM_NULL) {
    check_movement(group_of(comm));
    MPI_Comm_free(&comm);
  }

  MPI_Cart_create(world.comm, 1, &world.size, (int[]){1}, 1, &comm);
  int value = group_of(comm).rank;
  MPI_Bcast(&value, 1, MPI_INT, 0, comm);
  EXPECT(value == 0, "got %d", value);
  free_in_turn(world, &comm);
}

/// Passes 4 calls through.
void check_passing_through(Group world) {
  int sum = 0;
  MPI_Request request;
  MPI_Iallreduce(&world.rank, &sum, 1, MPI_INT, MPI_SUM, world.comm, &request);
  expect_sum(world.comm, 0);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT(sum == world.size * (world.size - 1) / 2, "the sum is %d", sum);

  MPI_Comm half;
  MPI_Comm between;
  const int side = world.rank % 2;
  MPI_Comm_split(world.comm, side, 0, &half);
  MPI_Intercomm_create(half, 0, world.comm, !side, 0, &between);
  MPI_Allreduce(&side, &sum, 1, MPI_INT, MPI_MAX, between);
  EXPECT(sum == !side, "the other side is %d", sum);
  MPI_Barrier(between);
  MPI_Comm_free(&between);

  // The callback runs before the interposer's own on one rank, and after it on the other.
  MPI_Comm copy;
  MPI_Comm_dup(world.comm, &copy);
  if (side == 0) call_when_freed(copy, sum_on_owner);
  expect_sum(copy, 0);
  if (side == 1) call_when_freed(copy, sum_on_owner);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&half);
}

/// Passes 1 call through in each job.
void check_spawned(Group world) {
  MPI_Comm between;
  MPI_Comm_get_parent(&between);
  const int is_child = between != MPI_COMM_NULL;
  if (!is_child) {
    char* program = realpath("/proc/self/exe", NULL);
    MPI_Comm_spawn(program, (char*[]){"spawned", NULL}, 1, MPI_INFO_NULL, 0, world.comm, &between,
                   MPI_ERRCODES_IGNORE);
    free(program);
  }
  MPI_Comm both;
  MPI_Intercomm_merge(between, is_child, &both);
  expect_sum(both, 0);
  expect_sum(world.comm, 0);
  MPI_Comm_free(&both);
  MPI_Comm_disconnect(&between);
}

typedef struct {
  long descriptors;
  long mappings;
  long heap_bytes;
} Holdings;

static Holdings holdings(void) {
  Holdings held = {.heap_bytes = (long)mallinfo2().uordblks};
  DIR* folder = opendir("/proc/self/fd");
  FILE* maps = fopen("/proc/self/maps", "r");
  EXPECT(folder != NULL && maps != NULL, "can't read /proc/self");
  while (readdir(folder) != NULL) ++held.descriptors;
  for (int c = fgetc(maps); c != EOF; c = fgetc(maps)) held.mappings += c == '\n';
  closedir(folder);
  fclose(maps);
  return held;
}

static int communicator_count(void) {
  const char* text = getenv("COMMUNICATORS");
  EXPECT(text != NULL, "COMMUNICATORS must say how many to make");
  return (int)strtol(text, NULL, 10);
}

static void make_and_free(Group world, int count) {
  for (int index = 0; index < count; ++index) {
    MPI_Comm comm;
    MPI_Comm_dup(world.comm, &comm);
    expect_sum(comm, index);
    MPI_Comm_free(&comm);
  }
}

/// The slack is for what the MPI library and the allocator keep: a leak of 64 bytes in each of 10,000 exceeds
/// it.
void check_churn(Group world) {
  make_and_free(world, 100);
  const Holdings before = holdings();
  make_and_free(world, communicator_count());
  const Holdings after = holdings();
  EXPECT(after.descriptors <= before.descriptors + 4, "descriptors: %ld, then %ld", before.descriptors,
         after.descriptors);
  EXPECT(after.mappings <= before.mappings + 16, "mappings: %ld, then %ld", before.mappings, after.mappings);
  EXPECT(after.heap_bytes <= before.heap_bytes + 500000, "heap: %ld, then %ld", before.heap_bytes,
         after.heap_bytes);
}

/// Rank 0 holds some more of its own, so it runs out of room before the others do.
void check_many_alive(Group world) {
  const int shared = communicator_count();
  const int count = shared + (world.rank == 0 ? 5 : 0);
  MPI_Comm* comms = allocate(count, sizeof(MPI_Comm));
  for (int index = count - 1; index >= 0; --index) {
    MPI_Comm_dup(index < shared ? world.comm : MPI_COMM_SELF, &comms[index]);
    expect_sum(comms[index], index);
  }
  for (int index = 0; index < count; ++index) {
    expect_sum(comms[index], 1);
    MPI_Comm_free(&comms[index]);
  }
  free(comms);
}
