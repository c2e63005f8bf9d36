// Times an interposer's MPI collectives against the MPI library's own, and checks every result.
// Plain MPI: build it with any mpicc and preload the interposer. Without one, ratios are about 1.
//
//   mpi_latency [COLLECTIVE...]     prints "collective bytes library_us ours_us speedup" per size
//   mpi_latency --allocator ...     the interposer on both sides: ordinary memory against MPI_Alloc_mem's
//
// Method: MPI_X (ours) and PMPI_X (the library's) alternate batch by batch in one process, because
// core-to-core latency on a shared host jumps threefold between and within runs. The speedup is the
// median over pairs of batches; a batch counts as its slowest rank's mean. Before each call every
// rank rewrites its input and afterwards reads its output, as an application would. Ranks meet in a
// point-to-point exchange and only the call is timed, plus one clock read (about 0.03 us).
// Bytes are per rank: the vector for allreduce, reduce and bcast, one block for the others.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BARRIER, BCAST, REDUCE, ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, KINDS };
enum { PAIRS = 15 };
static const char* const names[KINDS] = {"barrier",   "bcast",          "reduce",  "allreduce",
                                         "allgather", "reduce_scatter", "alltoall"};
static const size_t sizes[] = {8, 256, 4096, 65536, 1 << 20, 16 << 20};
static int rank, ranks, compares_memory;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e6 + t.tv_nsec * 1e-3;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static void meet(void) {
  for (int d = 1; d < ranks; d *= 2)
    MPI_Sendrecv(NULL, 0, MPI_BYTE, (rank + d) % ranks, 0, NULL, 0, MPI_BYTE, (rank - d + ranks) % ranks, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static float input(int from, size_t i, int round) { return (float)(from + ((i + round) & 255)); }
static float total(size_t i, int round) {
  const int sum_of_ranks = ranks * (ranks - 1) / 2;
  return ranks * input(0, i, round) + sum_of_ranks;
}

#define PICK(name) (ours || compares_memory ? MPI_##name : PMPI_##name)
static void call(int ours, int kind, float* in, float* out, int n) {
  MPI_Comm world = MPI_COMM_WORLD;
  switch (kind) {
    case BARRIER: PICK(Barrier)(world); break;
    case BCAST: PICK(Bcast)(rank ? out : in, n, MPI_FLOAT, 0, world); break;
    case REDUCE: PICK(Reduce)(in, out, n, MPI_FLOAT, MPI_SUM, 0, world); break;
    case ALLREDUCE: PICK(Allreduce)(in, out, n, MPI_FLOAT, MPI_SUM, world); break;
    case ALLGATHER: PICK(Allgather)(in, n, MPI_FLOAT, out, n, MPI_FLOAT, world); break;
    case REDUCE_SCATTER: PICK(Reduce_scatter_block)(in, out, n, MPI_FLOAT, MPI_SUM, world); break;
    case ALLTOALL: PICK(Alltoall)(in, n, MPI_FLOAT, out, n, MPI_FLOAT, world); break;
    default: abort();
  }
}

static int wrong(int kind, const float* out, size_t n, int round) {
  int bad = 0;
  const size_t mine = kind == REDUCE_SCATTER || kind == ALLTOALL ? rank * n : 0;
  if (kind == BCAST && rank != 0)
    for (size_t i = 0; i < n; i++) bad |= out[i] != input(0, i, round);
  if (kind == ALLREDUCE || kind == REDUCE_SCATTER || (kind == REDUCE && rank == 0))
    for (size_t i = 0; i < n; i++) bad |= out[i] != total(mine + i, round);
  if (kind == ALLGATHER || kind == ALLTOALL)
    for (int from = 0; from < ranks; from++)
      for (size_t i = 0; i < n; i++) bad |= out[from * n + i] != input(from, mine + i, round);
  return bad;
}

static double batch(int ours, int kind, size_t bytes, float* in, float* out) {
  static int round;
  const size_t n = bytes / sizeof(float);
  const size_t inputs = kind == REDUCE_SCATTER || kind == ALLTOALL ? n * ranks : n;
  const int calls = bytes <= 4096 ? 500 : bytes <= 65536 ? 60 : bytes <= 1 << 20 ? 6 : 1;
  double spent = 0, slowest;
  for (int c = 0; c < calls; c++, round++) {
    for (size_t i = 0; i < inputs; i++) in[i] = input(rank, i, round);
    meet();
    const double start = now();
    call(ours, kind, in, out, (int)n);
    spent += now() - start;
    if (wrong(kind, out, n, round)) {
      fprintf(stderr, "%s of %zu bytes: wrong result on rank %d\n", names[kind], bytes, rank);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  PMPI_Allreduce(&spent, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return slowest / calls;
}

static double median(double* values) {
  qsort(values, PAIRS, sizeof *values, ascending);
  return values[PAIRS / 2];
}

static void measure(int kind, size_t bytes) {
  const size_t room = (bytes * ranks / 4096 + 1) * 4096;
  float *in = aligned_alloc(4096, room), *out = aligned_alloc(4096, room);
  float *our_in = in, *our_out = out;
  if (compares_memory) {
    MPI_Alloc_mem((MPI_Aint)room, MPI_INFO_NULL, (void*)&our_in);
    MPI_Alloc_mem((MPI_Aint)room, MPI_INFO_NULL, (void*)&our_out);
  }
  double library[PAIRS], ours[PAIRS], speedup[PAIRS];
  // Warm up.
  batch(0, kind, bytes, in, out);
  batch(1, kind, bytes, our_in, our_out);
  for (int p = 0; p < PAIRS; p++) {
    library[p] = batch(0, kind, bytes, in, out);
    ours[p] = batch(1, kind, bytes, our_in, our_out);
    speedup[p] = library[p] / ours[p];
  }
  if (rank == 0)
    printf("%s %zu %.3f %.3f %.2f\n", names[kind], bytes, median(library), median(ours), median(speedup));
  if (compares_memory) {
    MPI_Free_mem(our_in);
    MPI_Free_mem(our_out);
  }
  free(in);
  free(out);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  compares_memory = argc > 1 && !strcmp(argv[1], "--allocator");
  for (int kind = 0; kind < KINDS; kind++) {
    int wanted = argc == 1 + compares_memory;
    for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], names[kind]);
    const size_t count = kind == BARRIER ? 1 : sizeof sizes / sizeof *sizes;
    for (size_t s = 0; wanted && s < count; s++) measure(kind, kind == BARRIER ? 0 : sizes[s]);
  }
  return MPI_Finalize();
}
