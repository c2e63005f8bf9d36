// Prints the share of a 1 MiB MPI_Iallreduce that is done while the program sleeps. That is one minus the
// time in MPI_Iallreduce and MPI_Wait with a sleep between them, over that time with no sleep.
//
//   mpicc -O2 mpi_overlap.c -o mpi_overlap
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { count = (1 << 20) / sizeof(float), samples = 21, sleep_microseconds = 5000 };

static float input[count];
static float output[count];

// The slowest rank's seconds in the two calls.
static double time_in_calls(int sleeps) {
  MPI_Request request;
  output[count - 1] = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  double spent = -MPI_Wtime();
  MPI_Iallreduce(input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
  if (sleeps) {
    spent += MPI_Wtime();
    usleep(sleep_microseconds);
    spent -= MPI_Wtime();
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  spent += MPI_Wtime();

  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (output[count - 1] != (float)size) {
    fprintf(stderr, "The sum is wrong.\n");
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  PMPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return spent;
}

static int compare(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) - (*(const double*)left < *(const double*)right);
}

static double median_time(int sleeps) {
  double times[samples];
  for (int i = 0; i < samples; ++i) times[i] = time_in_calls(sleeps);
  qsort(times, samples, sizeof times[0], compare);
  return times[samples / 2];
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < count; ++i) input[i] = 1;
  const double without_sleep = median_time(0);
  const double with_sleep = median_time(1);
  if (rank == 0) printf("%.0f%% done while asleep\n", 100 * (1 - with_sleep / without_sleep));
  return MPI_Finalize();
}
