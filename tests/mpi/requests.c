// The requests of non-blocking and persistent collectives.
#define _DEFAULT_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/mpi/conformance.h"

typedef enum { WAIT, TEST, GET_STATUS, WAITALL, TESTALL, WAITANY, TESTANY, WAITSOME, TESTSOME, WAYS } Way;
enum { MIXED = 4 };

/// One call of that function on four requests, of which two are active. Returns how many it has completed.
static int complete_some(Way way, MPI_Request* requests, int done) {
  int flag = 1;
  int index = 0;
  int indices[MIXED];
  MPI_Status statuses[MIXED];
  switch (way) {
    case WAIT: MPI_Wait(&requests[done], statuses); return 1;
    case TEST: MPI_Test(&requests[done], &flag, statuses); return flag;
    case GET_STATUS:
      MPI_Request_get_status(requests[done], &flag, statuses);
      if (flag) MPI_Wait(&requests[done], statuses);
      return flag;
    case WAITALL: MPI_Waitall(MIXED, requests, statuses); return 2;
    case TESTALL: MPI_Testall(MIXED, requests, &flag, statuses); return flag ? 2 : 0;
    case WAITANY: MPI_Waitany(MIXED, requests, &index, statuses); return index < 2;
    case TESTANY: MPI_Testany(MIXED, requests, &index, &flag, statuses); return flag && index < 2;
    case WAITSOME: MPI_Waitsome(MIXED, requests, &index, indices, statuses); return index;
    default: MPI_Testsome(MIXED, requests, &index, indices, statuses); return index;
  }
}

/// Beside the collective stand a receive, a null request and an inactive one.
void check_request_calls(Group world) {
  int value = 0;
  int word = 0;
  MPI_Request persistent;
  MPI_Request inactive;
  INIT(Allreduce)(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world.comm, MPI_INFO_NULL, &persistent);
  INIT(Barrier)(world.comm, MPI_INFO_NULL, &inactive);
  for (int round = 0; round < 2 * WAYS; ++round) {
    MPI_Request requests[MIXED] = {persistent, MPI_REQUEST_NULL, MPI_REQUEST_NULL, inactive};
    value = round;
    if (world.rank == round % world.size) usleep(1000);
    if (round % 2) MPI_Start(&requests[0]);
    if (round % 2 == 0) MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world.comm, &requests[0]);
    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, round, world.comm, &requests[1]);
    MPI_Send(&round, 1, MPI_INT, (world.rank + 1) % world.size, round, world.comm);
    for (int done = 0; done < 2; sched_yield()) done += complete_some(round / 2, requests, done);
    EXPECT(value == round * world.size && word == round, "round %d gave %d and %d", round, value, word);
    EXPECT(requests[0] == (round % 2 ? persistent : MPI_REQUEST_NULL), "round %d left a wrong handle", round);
  }
  MPI_Request_free(&persistent);
  MPI_Request_free(&inactive);
}

static pthread_t main_thread;
static MPI_Datatype spaced_type;

/// For elements of an int and a gap. It does not commute.
static void append_digit(void* in, void* inout, int* count, MPI_Datatype* type) {
  int size = 0;
  MPI_Type_size(*type, &size);
  EXPECT(*type == spaced_type && size == sizeof(int), "the operator got another datatype");
  EXPECT(pthread_equal(pthread_self(), main_thread), "the operator ran on another thread");
  for (int *left = in, *right = inout, i = 0; i < 2 * *count; i += 2) {
    int shifted = left[i];
    for (int rest = right[i]; rest != 0; rest /= 10) shifted *= 10;
    right[i] += shifted;
  }
}

static void never_called(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)in, (void)inout, (void)count, (void)type;
  EXPECT(false, "a freed operator's handle was used");
}

/// Many calls are pending while all that they use is freed and its handles are taken again. Rank 0 starts all
/// of them before any other rank starts one.
void check_freeing_meanwhile(Group world) {
  enum { CALLS = 40 };
  int data[CALLS][4];
  MPI_Request requests[CALLS];
  MPI_Comm comm;
  MPI_Datatype type;
  MPI_Op op;
  main_thread = pthread_self();
  MPI_Comm_dup(world.comm, &comm);
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
  MPI_Type_commit(&type);
  spaced_type = type;
  MPI_Op_create(append_digit, 0, &op);
  if (world.rank != 0) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, world.comm, MPI_STATUS_IGNORE);
  for (int call = 0; call < CALLS; ++call) {
    data[call][0] = data[call][2] = world.rank + 1;
    data[call][1] = -call;
    MPI_Iallreduce(MPI_IN_PLACE, data[call], 2, type, op, comm, &requests[call]);
  }
  MPI_Comm_free(&comm);
  MPI_Type_free(&type);
  MPI_Op_free(&op);
  EXPECT(type == MPI_DATATYPE_NULL && op == MPI_OP_NULL, "a handle is left");
  MPI_Type_contiguous(7, MPI_DOUBLE, &type);
  MPI_Op_create(never_called, 1, &op);
  for (int rank = 1; world.rank == 0 && rank < world.size; ++rank)
    MPI_Send(NULL, 0, MPI_BYTE, rank, 0, world.comm);

  int digits = 0;
  for (int rank = 0; rank < world.size; ++rank) digits = 10 * digits + rank + 1;
  for (int call = CALLS - 1; call >= 0; --call) {
    MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
    EXPECT(data[call][0] == digits && data[call][1] == -call && data[call][2] == digits, "got %d",
           data[call][0]);
  }
  MPI_Type_free(&type);
  MPI_Op_free(&op);
}

/// Rank 1 finishes the call, and only then releases rank 0: from MPI_Recv, from a collective on another
/// communicator, and from a loop that makes no call of MPI.
void check_background(Group world) {
  enum { LENGTH = 1 << 18 };
  int* data = allocate(LENGTH, sizeof(int));
  for (int round = 0; round < 6; ++round) {
    const int count = round % 2 ? LENGTH : 1;
    const int place = round / 2;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(world.comm, &comm);
    data[count - 1] = 1;
    if (world.rank != 0) usleep(1000);
    MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm, &request);
    if (world.rank != 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (place == 0 && world.rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, 0, world.comm);
    if (place == 0 && world.rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, world.comm, MPI_STATUS_IGNORE);
    if (place == 1) MPI_Barrier(world.comm);
    while (place == 2 && ((volatile int*)data)[count - 1] != world.size) usleep(100);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(data[count - 1] == world.size, "round %d gave %d", round, data[count - 1]);
    MPI_Comm_free(&comm);
  }
  free(data);
}

static void* wait_for(void* request) {
  MPI_Wait(request, MPI_STATUS_IGNORE);
  return NULL;
}

/// On rank 0, threads wait for earlier calls while later ones start. The others begin only after that.
void check_request_threads(Group world) {
  enum { THREADS = 4 };
  for (int round = 0; round < 10; ++round) {
    int values[THREADS];
    MPI_Request requests[THREADS];
    pthread_t threads[THREADS];
    if (world.rank != 0) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, world.comm, MPI_STATUS_IGNORE);
    for (int t = 0; t < THREADS; ++t) {
      values[t] = t;
      MPI_Iallreduce(MPI_IN_PLACE, &values[t], 1, MPI_INT, MPI_SUM, world.comm, &requests[t]);
      EXPECT(pthread_create(&threads[t], NULL, wait_for, &requests[t]) == 0, "no thread");
      usleep(200);
    }
    for (int rank = 1; world.rank == 0 && rank < world.size; ++rank)
      MPI_Send(NULL, 0, MPI_BYTE, rank, 0, world.comm);
    expect_sum(world.comm, round);
    for (int t = 0; t < THREADS; ++t) {
      pthread_join(threads[t], NULL);
      EXPECT(values[t] == t * world.size, "thread %d got %d", t, values[t]);
    }
  }
}

/// Ranks may start their persistent calls in different orders, and each start reads the buffers anew.
void check_persistent_order(Group world) {
  int values[2];
  MPI_Request requests[2];
  for (int call = 0; call < 2; ++call)
    INIT(Allreduce)(MPI_IN_PLACE, &values[call], 1, MPI_INT, MPI_SUM, world.comm, MPI_INFO_NULL,
                    &requests[call]);
  for (int round = 0; round < 6; ++round) {
    values[0] = round;
    values[1] = 100 * round;
    if ((world.rank + round) % 2) {
      MPI_Startall(2, requests);
    } else {
      MPI_Start(&requests[1]);
      MPI_Start(&requests[0]);
    }
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    EXPECT(values[0] == round * world.size && values[1] == 100 * values[0], "got %d and %d", values[0],
           values[1]);
  }
  for (int call = 0; call < 2; ++call) MPI_Request_free(&requests[call]);
}

/// Ends a request in one of several ways, which must all leave the null request and an empty status.
static void end_request(Way way, MPI_Request* request) {
  MPI_Status status;
  memset(&status, 1, sizeof status);
  int flag = way != TEST;
  int index = 0;
  if (way == WAIT) MPI_Wait(request, &status);
  if (way == WAITALL) MPI_Waitall(1, request, &status);
  if (way == WAITANY) MPI_Waitany(1, request, &index, &status);
  while (!flag) MPI_Test(request, &flag, &status);
  int count = -1;
  int cancelled = -1;
  MPI_Get_count(&status, MPI_BYTE, &count);
  MPI_Test_cancelled(&status, &cancelled);
  EXPECT(*request == MPI_REQUEST_NULL && index == 0, "way %d left a wrong handle or index", way);
  EXPECT(count == 0 && !cancelled, "way %d gave a status that is not empty", way);
}

/// More calls are pending than the interposer has spare requests, packed copies and quick look-ups for, and
/// the second round gets what the first has left behind.
void check_many_pending(Group world) {
  enum { CALLS = 700, INTS = 3 };
  const Way ways[] = {WAIT, TEST, WAITALL, WAITANY};
  MPI_Datatype ends;
  MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
  MPI_Type_commit(&ends);
  int(*data)[INTS] = allocate(CALLS, sizeof *data);
  MPI_Request* requests = allocate(CALLS, sizeof(MPI_Request));
  for (int round = 0; round < 2; ++round) {
    for (int call = 0; call < CALLS; ++call) {
      const int root = call % world.size;
      for (int i = 0; i < INTS; ++i) data[call][i] = world.rank == root && i != 1 ? round + call + i : -1;
      MPI_Ibcast(data[call], 1, ends, root, world.comm, &requests[call]);
    }
    for (int call = CALLS - 1; call >= 0; --call) {
      end_request(ways[call % 4], &requests[call]);
      EXPECT(data[call][0] == round + call && data[call][1] == -1 && data[call][2] == round + call + 2,
             "call %d of round %d gave %d", call, round, data[call][0]);
    }
  }
  free(requests);
  free(data);
  MPI_Type_free(&ends);
}
