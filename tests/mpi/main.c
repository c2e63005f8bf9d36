// conformance CASE...: runs those cases on MPI_COMM_WORLD, and compares every result with a scalar reference.
// The cases `non-blocking` and `persistent` choose the form of the calls in those that follow.
#define _DEFAULT_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/mpi/conformance.h"

Form form = BLOCKING;
MPI_Request latest_request;

static void choose_non_blocking(Group world) { (void)world, form = NON_BLOCKING; }
static void choose_persistent(Group world) { (void)world, form = PERSISTENT; }
static void make_one_sum(Group world) { expect_sum(world.comm, 0); }
static void make_slow_loop(Group world) {
  for (int call = 0; call < 300; ++call) {
    usleep(2000);
    expect_sum(world.comm, call);
  }
}
static void make_sum_alone(Group world) { expect_sum(MPI_COMM_SELF, world.rank); }

static const struct {
  const char* name;
  void (*run)(Group world);
} cases[] = {
    {"non-blocking", choose_non_blocking},
    {"persistent", choose_persistent},
    {"one-sum", make_one_sum},
    {"sum-alone", make_sum_alone},
    {"movement", check_movement},
    {"reductions", check_reductions},
    {"progress", check_progress},
    {"communicator-kinds", check_communicator_kinds},
    {"reused-handles", check_reused_handles},
    {"threads", check_threads},
    {"absolute-addresses", check_absolute_addresses},
    {"gaps-of-pairs", check_gaps_of_pairs},
    {"other-folder", check_other_folder},
    {"large-count-forms", check_large_count_forms},
    {"passing-through", check_passing_through},
    {"errors", check_errors},
    {"failed-set-up", check_failed_set_up},
    {"churn", check_churn},
    {"many-alive", check_many_alive},
    {"spawned", check_spawned},
    {"every-maker", check_every_maker},
    {"among-members", check_made_among_members},
    {"every-ending", check_every_ending},
    {"first-calls", check_first_calls},
    {"slow-loop", make_slow_loop},
    {"session", check_session},
    {"starved-sends", check_starved_sends},
    {"passive-target", check_passive_target},
    {"longer-receives", check_longer_receives},
    {"leniencies", check_leniencies},
    {"allocation", check_allocation},
    {"request-calls", check_request_calls},
    {"freeing-meanwhile", check_freeing_meanwhile},
    {"background", check_background},
    {"request-threads", check_request_threads},
    {"persistent-order", check_persistent_order},
    {"many-pending", check_many_pending},
    {"gpu-buffers", check_gpu_buffers},
};

Group group_of(MPI_Comm comm) {
  Group group = {.comm = comm};
  MPI_Comm_rank(comm, &group.rank);
  MPI_Comm_size(comm, &group.size);
  return group;
}

void fail(const char* file, int line, const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s:%d: rank %d: %s\n", file, line, group_of(MPI_COMM_WORLD).rank, text);
  MPI_Abort(MPI_COMM_WORLD, 1);
  abort();
}

int finish(int code, MPI_Request* request) {
  if (code == MPI_SUCCESS && form == PERSISTENT) code = MPI_Start(request);
  if (code == MPI_SUCCESS) code = MPI_Wait(request, MPI_STATUS_IGNORE);
  if (code == MPI_SUCCESS && form == PERSISTENT) code = MPI_Request_free(request);
  return code;
}

void* allocate(size_t count, size_t bytes) {
  void* memory = calloc(count + 1, bytes);
  EXPECT(memory != NULL, "out of memory");
  return memory;
}

static void run_case(const char* name, Group world) {
  size_t index = 0;
  while (strcmp(cases[index].name, name) != 0)
    EXPECT(++index < sizeof cases / sizeof *cases, "there is no case %s", name);
  cases[index].run(world);
}

int main(int argc, char** argv) {
  int level = 0;
  const int wanted = getenv("SINGLE_THREAD") != NULL ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
  MPI_Init_thread(&argc, &argv, wanted, &level);
  const Group world = group_of(MPI_COMM_WORLD);
  EXPECT(level >= wanted, "the MPI library lacks MPI_THREAD_MULTIPLE");
  EXPECT(world.size <= MOST_RANKS, "too many ranks");
  for (int index = 1; index < argc; ++index) run_case(argv[index], world);
  return MPI_Finalize();
}
