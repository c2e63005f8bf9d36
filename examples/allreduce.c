/* The first program, in C. Run it with: tutti run -n 4 -- allreduce_c */
#include <stdio.h>
#include <stdlib.h>
#include <tutti/tutti.h>

static void check(tutti_status status) {
  if (status == TUTTI_SUCCESS) return;
  fprintf(stderr, "%s\n", tutti_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  tutti_communicator* world;
  check(tutti_from_launcher(NULL, &world));
  double values[] = {1.0, tutti_rank(world)};
  check(tutti_allreduce(world, values, values, 2, TUTTI_F64, TUTTI_SUM));
  printf("rank %d: %g ranks, whose numbers add up to %g\n", tutti_rank(world), values[0], values[1]);
  tutti_communicator_free(world);
  return EXIT_SUCCESS;
}
