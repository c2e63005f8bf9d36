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
  MPI_Comm unseen;
  PMPI_Comm_split(world.comm, 0, 0, &unseen);
  expect_sum(unseen, 0);
  MPI_Comm_free(&unseen);
  expect_sum(world.comm, 0);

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

static void sum_and_free(MPI_Comm* comm) {
  if (*comm == MPI_COMM_NULL) return;
  MPI_Comm copy;
  MPI_Comm_dup(*comm, &copy);
  expect_sum(copy, 2);
  expect_sum(*comm, 1);
  MPI_Comm_free(&copy);
  MPI_Comm_free(comm);
}

/// All are alive at once, and most have the same members, so that two with one name would mix their messages.
void check_every_maker(Group world) {
  enum { MAKERS = 14 };
  MPI_Comm made[MAKERS];
  MPI_Comm between;
  MPI_Group all;
  MPI_Request request;
  const int next = (world.rank + 1) % world.size;
  const int previous = (world.rank + world.size - 1) % world.size;
  const int no_edges[MOST_RANKS] = {0};
  const int one = 1;
  MPI_Comm_group(world.comm, &all);
  MPI_Comm_split(world.comm, world.rank == 1 ? MPI_UNDEFINED : 0, 0, &made[0]);
  MPI_Comm_dup_with_info(world.comm, MPI_INFO_NULL, &made[1]);
  MPI_Comm_idup(world.comm, &made[2], &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  PMPI_Comm_dup(world.comm, &made[3]);
  MPI_Comm_split_type(world.comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made[4]);
  MPI_Comm_create(world.comm, all, &made[5]);
  MPI_Comm_create_group(world.comm, all, 0, &made[6]);
  MPI_Comm_create_group(world.comm, all, 0, &made[7]);
  MPI_Cart_create(world.comm, 1, &world.size, &one, 0, &made[8]);
  MPI_Cart_sub(made[8], &one, &made[9]);
  MPI_Graph_create(world.comm, world.size, no_edges, no_edges, 0, &made[10]);
  MPI_Dist_graph_create(world.comm, 1, &world.rank, &one, &next, &one, MPI_INFO_NULL, 0, &made[11]);
  MPI_Dist_graph_create_adjacent(world.comm, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &made[12]);
  MPI_Comm half;
  MPI_Comm_split(world.comm, world.rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, world.comm, !(world.rank % 2), 0, &between);
  MPI_Intercomm_merge(between, world.rank % 2, &made[13]);

  int values[MAKERS];
  MPI_Request requests[MAKERS];
  for (int turn = 0; turn < MAKERS; ++turn) {
    const int index = world.rank % 2 ? MAKERS - 1 - turn : turn;
    values[index] = world.rank == 0 ? index : -1;
    requests[index] = MPI_REQUEST_NULL;
    if (made[index] != MPI_COMM_NULL)
      MPI_Ibcast(&values[index], 1, MPI_INT, 0, made[index], &requests[index]);
  }
  for (int index = 0; index < MAKERS; ++index) {
    MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    EXPECT(made[index] == MPI_COMM_NULL || values[index] == index, "maker %d gave %d", index, values[index]);
    sum_and_free(&made[index]);
  }
  MPI_Comm_free(&between);
  MPI_Comm_free(&half);
  MPI_Group_free(&all);
}

/// Only the members make these, and Open MPI copies attributes to them as if they were duplicates.
void check_made_among_members(Group world) {
  int (*const makers[])(MPI_Comm, MPI_Group, int, MPI_Comm*) = {MPI_Comm_create_group,
                                                                PMPI_Comm_create_group};
  const int last = world.size - 1;
  const int side = world.rank % 2;
  // The first, the last and the stride: all ranks but one, the even or the odd ones, and all in reverse.
  int ranges[][3] = {{1, last, 1}, {side, last, 2}, {last, 0, -1}};
  MPI_Group all;
  MPI_Comm_group(world.comm, &all);
  for (int turn = 0; turn < 6; ++turn) {
    MPI_Group members;
    int own_place = 0;
    MPI_Group_range_incl(all, 1, &ranges[turn % 3], &members);
    MPI_Group_rank(members, &own_place);
    MPI_Comm comm = MPI_COMM_NULL;
    if (own_place != MPI_UNDEFINED) {
      makers[turn / 3](world.comm, members, 0, &comm);
      int first = world.rank;
      MPI_Bcast(&first, 1, MPI_INT, 0, comm);
      EXPECT(first == ranges[turn % 3][0], "in turn %d the first member is %d", turn, first);
    }
    sum_and_free(&comm);
    MPI_Group_free(&members);
    MPI_Comm_dup(world.comm, &comm);
    sum_and_free(&comm);
  }
  MPI_Group_free(&all);
}

/// A callback makes a collective while its communicator ends, and the next communicator gets the same handle.
void check_every_ending(Group world) {
  int (*const endings[])(MPI_Comm*) = {MPI_Comm_free, MPI_Comm_disconnect, PMPI_Comm_free,
                                       PMPI_Comm_disconnect};
  for (int round = 0; round < 8; ++round) {
    MPI_Comm comm;
    MPI_Comm_split(world.comm, 0, 0, &comm);
    call_when_freed(comm, sum_on_owner);
    if (round % 2 == 0) expect_sum(comm, 0);
    endings[round / 2](&comm);
    MPI_Comm_split(world.comm, world.rank, 0, &comm);
    expect_sum(comm, 3);
    MPI_Comm_free(&comm);
  }
}

void check_first_calls(Group world) {
  for (int round = 0; round < 10; ++round) {
    MPI_Comm parent;
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(world.comm, &parent);
    // The root goes on to its send although rank 1 has not joined the broadcasts.
    if (world.rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, world.comm, MPI_STATUS_IGNORE);
    for (int call = 0; call < 3; ++call) {
      int value = world.rank == 0 ? round + call : -1;
      MPI_Bcast(&value, 1, MPI_INT, 0, parent);
      EXPECT(value == round + call, "got %d", value);
    }
    if (world.rank == 0) MPI_Send(NULL, 0, MPI_BYTE, 1, 0, world.comm);
    MPI_Comm_free(&parent);

    MPI_Comm_dup(world.comm, &parent);
    if (world.rank == round % world.size) usleep(2000);
    MPI_Comm_idup(parent, &copy, &request);
    expect_sum(parent, round);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sum_and_free(&copy);
    MPI_Comm_free(&parent);
  }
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

/// A session's communicators must never be compared with the world's. Passes 2 calls through, where the
/// library has sessions.
void check_session(Group world) {
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Comm part;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "conformance", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_split(comm, 0, 0, &part);
  expect_sum(comm, 1);
  expect_sum(part, 2);
  MPI_Comm_free(&part);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
#endif
  expect_sum(world.comm, 0);
}
