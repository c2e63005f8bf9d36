/* A C program as it was written for release 0.1, with a schedule that release compiled. It must not change.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/tutti.h>

#include "schedules.hpp"

enum { COUNT = 20000 };

static void require(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", what, tutti_last_error());
  exit(EXIT_FAILURE);
}

#define CHECK(call) require((call) == TUTTI_SUCCESS, #call)

int main(void) {
  static double input[COUNT], output[COUNT];
  tutti_communicator* world;
  tutti_schedule* schedule;
  CHECK(tutti_from_launcher(NULL, &world));
  CHECK(tutti_schedule_compiled(&tutti_compiled_allreduce_pairs, &schedule));
  CHECK(tutti_use(world, schedule));
  tutti_schedule_free(schedule);

  const int size = tutti_size(world);
  for (int i = 0; i < COUNT; ++i) input[i] = i + tutti_rank(world);
  CHECK(tutti_allreduce(world, input, output, 1, TUTTI_F64, TUTTI_MAX));
  require(output[0] == size - 1, "the maximum is wrong");

  /* What follows a structure shows whether the library takes it to be longer than it was. */
  struct {
    tutti_call call;
    tutti_report report;
    unsigned char behind[64];
  } frame;
  memset(&frame, 0xa5, sizeof frame);
  frame.call =
      (tutti_call){TUTTI_ALLREDUCE, TUTTI_F64, TUTTI_MIN, .input = input, .output = output, .count = COUNT};
  tutti_request* request;
  CHECK(tutti_persistent(world, &frame.call, &request));
  CHECK(tutti_restart(request));
  CHECK(tutti_wait(request));
  tutti_request_free(request);
  for (int i = 0; i < COUNT; ++i) require(output[i] == i, "a minimum is wrong");

  CHECK(tutti_last_call(world, &frame.report));
  for (size_t i = 0; i < sizeof frame.behind; ++i) require(frame.behind[i] == 0xa5, "the report has grown");
  require(strcmp(frame.report.schedule, "allreduce/pairs") == 0, "another schedule ran");
  require(strcmp(frame.report.engine, "aot") != 0, "the code of release 0.1 ran");
  printf("right over %s\n", frame.report.transports);
  tutti_communicator_free(world);
  return EXIT_SUCCESS;
}
