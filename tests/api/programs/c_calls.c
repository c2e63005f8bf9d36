/* Uses all of the C API, on three ranks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/tutti.h>

static void check(bool holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error is: %s\n", line, tutti_last_error());
  exit(EXIT_FAILURE);
}

#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == TUTTI_SUCCESS)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(tutti_last_error(), text) != NULL)

static void blocking_calls(tutti_communicator* world, int rank) {
  const int mine = rank + 1;
  const int rows[3] = {rank, 10 + rank, 20 + rank};
  int one = 0;
  int all[3] = {0};
  OK(tutti_barrier(world));
  OK(tutti_fanin(world, 1));
  OK(tutti_fanout(world, 2));
  OK(tutti_exscan(world, &mine, &one, 1, TUTTI_I32, TUTTI_SUM));
  CHECK(one == rank * (rank + 1) / 2);
  OK(tutti_scan(world, &mine, &one, 1, TUTTI_I32, TUTTI_MAX));
  CHECK(one == mine);
  OK(tutti_bcast(world, &one, 1, TUTTI_I32, 1));
  CHECK(one == 2);
  OK(tutti_reduce(world, &mine, rank == 2 ? &one : NULL, 1, TUTTI_I32, TUTTI_PROD, 2));
  CHECK(one == (rank == 2 ? 6 : 2));
  OK(tutti_gather(world, &mine, all, 1, TUTTI_I32, 1));
  CHECK(all[2] == (rank == 1 ? 3 : 0));
  OK(tutti_allgather(world, &mine, all, 1, TUTTI_I32));
  CHECK(all[2] == 3);
  OK(tutti_scatter(world, rows, &one, 1, TUTTI_I32, 1));
  CHECK(one == 10 * rank + 1);
  OK(tutti_reduce_scatter(world, rows, &one, 1, TUTTI_I32, TUTTI_SUM));
  CHECK(one == 30 * rank + 3);
  OK(tutti_alltoall(world, rows, all, 1, TUTTI_I32));
  CHECK(all[2] == 10 * rank + 2);
  double mean = rank;
  OK(tutti_allreduce(world, &mean, &mean, 1, TUTTI_F64, TUTTI_AVG));
  CHECK(mean == 1);
  OK(tutti_allreduce(world, NULL, NULL, 0, TUTTI_F64, TUTTI_SUM));
}

static void keep_left(void* out, const void* left, const void* right, size_t count, void* element_bytes) {
  (void)right;
  memmove(out, left, count * *(size_t*)element_bytes);
}

static void described_calls(tutti_communicator* world, int rank) {
  const size_t counts[3] = {1, 0, 2};
  const tutti_rows rows = {counts, NULL};
  char letters[4] = "...";
  const tutti_call allgatherv = {.kind = TUTTI_ALLGATHER,
                                 .input = rank == 0 ? "a" : "bc",
                                 .output = letters,
                                 .count = counts[rank],
                                 .output_rows = &rows};
  OK(tutti_run(world, &allgatherv));
  CHECK(strcmp(letters, "abc") == 0);

  size_t bytes = 3;
  char* word;
  OK(tutti_allocate(bytes, (void**)&word));
  const tutti_call first = {.kind = TUTTI_ALLREDUCE,
                            .input = word,
                            .output = word,
                            .count = 1,
                            .element_bytes = bytes,
                            .user = {keep_left, &bytes, false, true}};
  tutti_request* request;
  OK(tutti_persistent(world, &first, &request));
  for (int round = 0; round < 2; ++round) {
    memset(word, 'a' + round + rank, bytes);
    OK(tutti_restart(request));
    OK(tutti_wait(request));
    CHECK(word[2] == 'a' + round);
  }
  tutti_request_free(request);
  tutti_deallocate(word);

  tutti_registration* registration;
  OK(tutti_register(letters, sizeof letters, true, &registration));
  letters[2] = '.';
  OK(tutti_start(world, &allgatherv, &request));
  for (bool done = false; !done;) OK(tutti_test(request, &done));
  CHECK(letters[2] == 'c');
  FAILS(tutti_restart(request), TUTTI_ERROR_ARGUMENT, "only a persistent call");
  tutti_request_free(request);
  tutti_registration_free(registration);
}

static void schedules(tutti_communicator* world) {
  const tutti_call barrier = {.kind = TUTTI_BARRIER};
  tutti_schedule* schedule;
  tutti_report report;
  OK(tutti_schedule_load("barrier/knomial", &schedule));
  OK(tutti_schedule_set(schedule, "radix", "3"));
  FAILS(tutti_schedule_set(schedule, "radi", "3"), TUTTI_ERROR_ARGUMENT, "did you mean `radix`");
  CHECK(tutti_schedule_kind(schedule) == TUTTI_BARRIER);
  OK(tutti_use(world, schedule));
  tutti_schedule_free(schedule);
  OK(tutti_prepare(world, &barrier));
  OK(tutti_last_call(world, &report));
  CHECK(strcmp(report.schedule, "barrier/knomial") == 0 && strcmp(report.parameters, "radix=3") == 0);
  CHECK(strcmp(report.transports, "shm") == 0);

  FAILS(tutti_schedule_parse("barrier {", "mine", &schedule), TUTTI_ERROR_SCHEDULE, "mine:1:");
  CHECK(schedule == NULL);
  OK(tutti_schedule_parse("barrier idle { }", NULL, &schedule));
  OK(tutti_use(world, schedule));
  tutti_schedule_free(schedule);
  FAILS(tutti_barrier(world), TUTTI_ERROR_SCHEDULE, "wrong-result");
  OK(tutti_use_rules(world, TUTTI_BARRIER));
}

static int exchange(const void* mine, void* all, size_t bytes, void* world) {
  return (int)tutti_allgather(world, mine, all, bytes, TUTTI_U8);
}

static void communicators(tutti_communicator* world, int rank) {
  tutti_communicator* other;
  OK(tutti_split(world, rank == 0 ? -1 : 0, -rank, &other));
  CHECK(tutti_rank(other) == (rank == 0 ? -1 : 2 - rank));
  tutti_communicator_free(other);

  const char* const settings[] = {"TUTTI_TRANSPORT=tcp", NULL};
  tutti_context* context;
  tutti_report report;
  OK(tutti_context_create(settings, NULL, NULL, &context));
  OK(tutti_from_exchange(context, rank, 3, exchange, world, &other));
  tutti_context_free(context);
  OK(tutti_barrier(other));
  OK(tutti_last_call(other, &report));
  CHECK(strcmp(report.transports, "tcp") == 0);
  tutti_communicator_free(other);

  OK(tutti_duplicate(world, &other));
  if (rank == 0) OK(tutti_abort(other, "no mesh"));
  FAILS(tutti_barrier(other), rank == 0 ? TUTTI_ERROR_ARGUMENT : TUTTI_ERROR_PEER, "no mesh");
  tutti_communicator_free(other);
}

static void wrong_arguments(tutti_communicator* world) {
  tutti_communicator* other;
  int value = 0;
  FAILS(tutti_barrier(NULL), TUTTI_ERROR_ARGUMENT, "`communicator` is null");
  FAILS(tutti_run(world, NULL), TUTTI_ERROR_ARGUMENT, "`call` is null");
  FAILS(tutti_wait(NULL), TUTTI_ERROR_ARGUMENT, "`request` is null");
  FAILS(tutti_bcast(world, &value, 1, 260, 0), TUTTI_ERROR_ARGUMENT, "no type 260");
  FAILS(tutti_scan(world, &value, &value, 1, TUTTI_I32, 13), TUTTI_ERROR_ARGUMENT, "no operator 13");
  FAILS(tutti_from_exchange(NULL, 0, 2, exchange, NULL, &other), TUTTI_ERROR_TRANSPORT, "returned 1");
}

int main(void) {
  tutti_communicator* world;
  CHECK(strcmp(tutti_last_error(), "") == 0 && strchr(tutti_version(), '.') != NULL);
  OK(tutti_from_launcher(NULL, &world));
  CHECK(tutti_size(world) == 3);
  wrong_arguments(world);
  blocking_calls(world, tutti_rank(world));
  described_calls(world, tutti_rank(world));
  schedules(world);
  communicators(world, tutti_rank(world));
  OK(tutti_barrier(world));
  tutti_communicator_free(world);
  puts("all is well");
  return EXIT_SUCCESS;
}
