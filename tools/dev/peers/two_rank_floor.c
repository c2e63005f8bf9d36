// A hand-written floor for two ranks on one host: float sum only, no checks, no generality.
// Preloaded under mpi_latency.c, it shows what generated code can reach. A yardstick, not a model to follow.
// FLOOR_CHUNK sets the pipeline chunk in bytes; FLOOR_CMA the size from which copies use process_vm_readv.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SLOTS = 8, SLOT = 65536, LINES = 64, TINY = 56 };
typedef struct {
  _Alignas(128) char data[TINY];
  _Atomic uint64_t seq;
} Line;
typedef struct {
  Line lines[LINES];
  _Alignas(128) _Atomic uint64_t done;
  _Alignas(4096) char slots[SLOTS][SLOT];
} Inbox;
static Inbox *mine, *theirs;
static uint64_t sent, got, their_done;
static int me, peer_pid;
static size_t chunk = 16384, cma = 65536;

int MPI_Init(int* argc, char*** argv) {
  PMPI_Init(argc, argv);
  PMPI_Comm_rank(MPI_COMM_WORLD, &me);
  int pids[2], pid = getpid();
  PMPI_Allgather(&pid, 1, MPI_INT, pids, 1, MPI_INT, MPI_COMM_WORLD);
  peer_pid = pids[!me];
  char name[64];
  snprintf(name, sizeof name, "/floor2-%d", pids[0]);
  int fd = shm_open(name, O_CREAT | O_RDWR, 0600);
  if (ftruncate(fd, 2 * sizeof(Inbox))) abort();
  Inbox* both = mmap(0, 2 * sizeof(Inbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
  mine = both + me, theirs = both + !me;
  PMPI_Barrier(MPI_COMM_WORLD);
  shm_unlink(name);
  if (getenv("FLOOR_CHUNK")) chunk = atol(getenv("FLOOR_CHUNK"));
  if (getenv("FLOOR_CMA")) cma = atol(getenv("FLOOR_CMA"));
  return 0;
}
static inline void put(const void* p, size_t n) {
  while (sent - their_done >= (n <= TINY ? LINES : SLOTS))
    their_done = atomic_load_explicit(&theirs->done, memory_order_acquire);
  Line* l = &theirs->lines[sent % LINES];
  memcpy(n <= TINY ? l->data : theirs->slots[sent % SLOTS], p, n);
  atomic_store_explicit(&l->seq, ++sent, memory_order_release);
}
static inline const void* peek(size_t n) {
  Line* l = &mine->lines[got % LINES];
  while (atomic_load_explicit(&l->seq, memory_order_acquire) != got + 1) {
  }
  return n <= TINY ? l->data : mine->slots[got % SLOTS];
}
static inline void pop(void) { atomic_store_explicit(&mine->done, ++got, memory_order_release); }
static inline void add(float* restrict o, const float* restrict a, const float* restrict b, size_t n) {
  for (size_t i = 0; i < n / 4; i++) o[i] = a[i] + b[i];
}
// Sends `tx`, receives into `rx` (adding `own` when given) and copies `from` to `to`, chunk by chunk.
static inline void stream(const char* tx, char* rx, const char* own, const char* from, char* to, size_t n) {
  if (n >= cma && !own) {
    if (tx) put(&tx, 8);
    if (from) memcpy(to, from, n);
    if (rx) {
      struct iovec local = {rx, n}, remote = {*(void**)peek(8), n};
      pop();
      if (process_vm_readv(peer_pid, &local, 1, &remote, 1, 0) < 0) abort();
      put("", 0);
    }
    if (tx) peek(0), pop();
    return;
  }
  for (size_t at = 0, last = 0, before = 0;; before = at, at += chunk) {
    size_t len = at >= n ? 0 : n - at < chunk ? n - at : chunk;
    if (len && tx) put(tx + at, len);
    if (len && from) memcpy(to + at, from + at, len);
    if (last && rx) {
      const void* p = peek(last);
      if (own)
        add((float*)(rx + before), (const float*)(own + before), p, last);
      else
        memcpy(rx + before, p, last);
      pop();
    }
    if (!(last = len)) return;
  }
}
// These know their one use, and so ignore most of their arguments.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
int MPI_Barrier(MPI_Comm c) {
  put("", 0), peek(0), pop();
  return 0;
}
int MPI_Bcast(void* b, int n, MPI_Datatype t, int r, MPI_Comm c) {
  stream(me ? 0 : b, me ? b : 0, 0, 0, 0, n * 4ul);
  return 0;
}
int MPI_Reduce(const void* i, void* o, int n, MPI_Datatype t, MPI_Op p, int r, MPI_Comm c) {
  stream(me ? i : 0, me ? 0 : o, i, 0, 0, n * 4ul);
  return 0;
}
int MPI_Allreduce(const void* i, void* o, int n, MPI_Datatype t, MPI_Op p, MPI_Comm c) {
  stream(i, o, i, 0, 0, n * 4ul);
  return 0;
}
int MPI_Allgather(const void* i, int n, MPI_Datatype t, void* o, int m, MPI_Datatype u, MPI_Comm c) {
  size_t b = n * 4ul;
  stream(i, (char*)o + !me * b, 0, i, (char*)o + me * b, b);
  return 0;
}
int MPI_Reduce_scatter_block(const void* i, void* o, int n, MPI_Datatype t, MPI_Op p, MPI_Comm c) {
  size_t b = n * 4ul;
  stream((char*)i + !me * b, o, (char*)i + me * b, 0, 0, b);
  return 0;
}
int MPI_Alltoall(const void* i, int n, MPI_Datatype t, void* o, int m, MPI_Datatype u, MPI_Comm c) {
  size_t b = n * 4ul;
  stream((char*)i + !me * b, (char*)o + !me * b, 0, (char*)i + me * b, (char*)o + me * b, b);
  return 0;
}
// NOLINTEND(misc-unused-parameters)
