// Times what an interposer adds to the start of a program: its own part of MPI_Init, and the first
// collective. It prints the slowest rank's milliseconds. To time the MPI library's own part, it is built
// twice:
//
//   mpicc -shared -fPIC -DSTOPWATCH mpi_first_call.c -o libstopwatch.so
//   mpicc mpi_first_call.c ./libstopwatch.so -o mpi_first_call
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

extern double in_library;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec * 1e3 + (double)t.tv_nsec * 1e-6;
}

#ifdef STOPWATCH
// These lie between the interposer and the MPI library, whichever of the four names it calls.
double in_library;

static int timed_init(int* argc, char*** argv, int required, int* provided) {
  int (*init)(int*, char***, int, int*) = NULL;
  *(void**)&init = dlsym(RTLD_NEXT, "PMPI_Init_thread");
  in_library -= now();
  const int code = init(argc, argv, required, provided);
  // The ranks leave the library's start at different times, and that wait is not the interposer's.
  PMPI_Barrier(MPI_COMM_WORLD);
  in_library += now();
  return code;
}

int PMPI_Init(int* argc, char*** argv) {
  int provided = 0;
  return timed_init(argc, argv, MPI_THREAD_SINGLE, &provided);
}

int PMPI_Init_thread(int* argc, char*** argv, int required, int* provided)
    __attribute__((alias("timed_init")));
int MPI_Init_thread(int* argc, char*** argv, int required, int* provided)
    __attribute__((alias("timed_init")));
int MPI_Init(int* argc, char*** argv) __attribute__((alias("PMPI_Init")));
#else
int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 1;
  const double start = now();
  MPI_Init(&argc, &argv);
  const double started = now();
  MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  double spent[] = {started - start - in_library, now() - started, now() - start - in_library};
  PMPI_Allreduce(MPI_IN_PLACE, spent, 3, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) printf("init %.2f first call %.2f together %.2f\n", spent[0], spent[1], spent[2]);
  return MPI_Finalize();
}
#endif
