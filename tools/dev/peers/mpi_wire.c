// Counts the bytes that a collective puts through the busiest host's network interface, eth0, and times it.
// Plain MPI: run it under tools/dev/with-hosts, with an interposer preloaded.
//
//   mpi_wire BYTES ROOT          prints "collective ours ours_ms" for each collective
//   mpi_wire BYTES ROOT both     adds "library library_ms", for the MPI library's own
//
// `ours` and `library` are multiples of the least that some host must send or receive.
// BYTES is the longest buffer of a rank: the vector, or all of its blocks.
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum Kind { BCAST, REDUCE, ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, KINDS };
enum { CALLS = 3 };
static const char* const names[KINDS] = {"bcast",     "reduce",         "allreduce",
                                         "allgather", "reduce_scatter", "alltoall"};
static int rank, ranks, root, ranks_here, hosts, block;
static float *in, *out;

static void stop(const char* subject, const char* problem) {
  fprintf(stderr, "mpi_wire: rank %d: %s %s\n", rank, subject, problem);
  MPI_Abort(MPI_COMM_WORLD, 1);
  exit(1);
}

struct Counters {
  double received, sent;
};

static struct Counters read_counters(void) {
  struct Counters counters = {-1, -1};
  char line[512];
  FILE* file = fopen("/proc/self/net/dev", "r");
  if (!file) stop("/proc/self/net/dev", "can't be read");
  while (fgets(line, sizeof line, file))
    sscanf(line, " eth0: %lf %*f %*f %*f %*f %*f %*f %*f %lf", &counters.received, &counters.sent);
  fclose(file);
  if (counters.sent < 0) stop("eth0", "is missing");
  return counters;
}

// Makes one call, and checks the last element of its result.
#define PICK(name) (ours ? MPI_##name : PMPI_##name)
static void call(bool ours, enum Kind kind) {
  MPI_Comm world = MPI_COMM_WORLD;
  const int all = block * ranks, sum = ranks * (ranks - 1) / 2;
  for (int row = 1; row <= ranks; row++) {
    in[row * block - 1] = (float)rank;
    out[row * block - 1] = -1;
  }
  bool right = false;
  switch (kind) {
    case BCAST:
      PICK(Bcast)(in, all, MPI_FLOAT, root, world);
      right = (int)in[all - 1] == root;
      break;
    case REDUCE:
      PICK(Reduce)(in, out, all, MPI_FLOAT, MPI_SUM, root, world);
      right = rank != root || (int)out[all - 1] == sum;
      break;
    case ALLREDUCE:
      PICK(Allreduce)(in, out, all, MPI_FLOAT, MPI_SUM, world);
      right = (int)out[all - 1] == sum;
      break;
    case ALLGATHER:
      PICK(Allgather)(in, block, MPI_FLOAT, out, block, MPI_FLOAT, world);
      right = (int)out[all - 1] == ranks - 1;
      break;
    case REDUCE_SCATTER:
      PICK(Reduce_scatter_block)(in, out, block, MPI_FLOAT, MPI_SUM, world);
      right = (int)out[block - 1] == sum;
      break;
    default:
      PICK(Alltoall)(in, block, MPI_FLOAT, out, block, MPI_FLOAT, world);
      right = (int)out[all - 1] == ranks - 1;
  }
  if (!right) stop(names[kind], "gave a wrong result");
}

// What this rank's host must send or receive, as a share of BYTES.
static double least_share(enum Kind kind) {
  const double elsewhere = (double)(ranks - ranks_here) / ranks;
  if (kind == ALLREDUCE) return 2.0 * (hosts - 1) / hosts;
  if (kind == ALLGATHER || kind == REDUCE_SCATTER) return elsewhere;
  return kind == ALLTOALL ? elsewhere * ranks_here : 1;
}

static double highest(double value) {
  PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

static void measure(bool ours, enum Kind kind) {
  const double least = highest(least_share(kind)) * block * ranks * sizeof(float);
  call(ours, kind);  // It makes the connections.
  PMPI_Barrier(MPI_COMM_WORLD);
  const struct Counters before = read_counters();
  PMPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  for (int i = 0; i < CALLS; i++) {
    call(ours, kind);
    PMPI_Barrier(MPI_COMM_WORLD);
  }
  const double milliseconds = (MPI_Wtime() - start) * 1000 / CALLS;
  const struct Counters after = read_counters();
  const double received = after.received - before.received, sent = after.sent - before.sent;
  const double multiple = highest(received > sent ? received : sent) / CALLS / least;
  if (rank == 0) printf(" %.2f %.0f", multiple, milliseconds);
}

static void find_hosts(void) {
  MPI_Comm host;
  int place;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &place);
  MPI_Comm_size(host, &ranks_here);
  MPI_Comm_free(&host);
  hosts = place == 0;
  PMPI_Allreduce(MPI_IN_PLACE, &hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc < 3) stop("BYTES and ROOT", "are needed");
  block = atoi(argv[1]) / (int)sizeof(float) / ranks;
  root = atoi(argv[2]);
  find_hosts();
  if (block < 1 || hosts < 2) stop("a float for each rank, and two hosts,", "are needed");
  in = calloc((size_t)block * ranks, sizeof *in);
  out = calloc((size_t)block * ranks, sizeof *out);
  if (!in || !out) stop("memory", "has run out");
  for (enum Kind kind = BCAST; kind < KINDS; kind++) {
    if (rank == 0) printf("%s", names[kind]);
    measure(true, kind);
    if (argc > 3) measure(false, kind);
    if (rank == 0) printf("\n");
    fflush(stdout);
  }
  free(in);
  free(out);
  return MPI_Finalize();
}
