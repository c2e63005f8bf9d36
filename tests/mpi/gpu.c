// Buffers in the memory of a stand-in for the CUDA driver, which is loaded only now, long after MPI_Init.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

#include "tests/mpi/conformance.h"

enum { LENGTH = 6000 };

typedef struct {
  int* address;  ///< For MPI.
  int* values;   ///< For the test.
} Buffer;

/// Element i holds `first` + i.
static Buffer make_buffer(bool on_gpu, int first) {
  static int on_host[2][LENGTH];
  static int turn;
  Buffer buffer = {on_host[turn], on_host[turn]};
  turn = !turn;
  if (on_gpu) {
    void* driver = dlopen(getenv("CUDA_DRIVER"), RTLD_NOW);
    EXPECT(driver != NULL, "CUDA_DRIVER must name the stand-in");
    int (*allocate_on_gpu)(int**, size_t) = NULL;
    int* (*contents_of)(const int*) = NULL;
    *(void**)&allocate_on_gpu = dlsym(driver, "cuMemAlloc_v2");
    *(void**)&contents_of = dlsym(driver, "stand_in_contents");
    EXPECT(allocate_on_gpu(&buffer.address, sizeof *on_host) == 0, "out of device memory");
    buffer.values = contents_of(buffer.address);
  }
  for (int i = 0; i < LENGTH; ++i) buffer.values[i] = first + i;
  return buffer;
}

static void add(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  for (int i = 0; i < *count; ++i) ((int*)inout)[i] += ((int*)in)[i];
}

static void check_sums(Group world, bool input_on_gpu, bool output_on_gpu) {
  const int ranks_summed = world.size * (world.size - 1) / 2;
  MPI_Op own;
  MPI_Op_create(add, 1, &own);
  for (int variant = 0; variant < 4; ++variant) {
    const Buffer in = make_buffer(input_on_gpu, world.rank);
    const Buffer out = make_buffer(output_on_gpu, world.rank);
    COLLECTIVE(Allreduce, allreduce, variant & 1 ? MPI_IN_PLACE : in.address, out.address, LENGTH, MPI_INT,
               variant & 2 ? own : MPI_SUM, world.comm);
    for (int i = 0; i < LENGTH; ++i)
      EXPECT(out.values[i] == ranks_summed + world.size * i, "variant %d: %d at %d", variant, out.values[i],
             i);
  }
  MPI_Op_free(&own);

  const Buffer both = make_buffer(output_on_gpu, world.rank);
  COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, MPI_IN_PLACE, both.address, 1, MPI_INT, MPI_SUM,
             world.comm);
  EXPECT(both.values[0] == ranks_summed + world.size * world.rank && both.values[1] == world.rank + 1,
         "a wrong row");
}

static void check_rows(Group world, bool input_on_gpu, bool output_on_gpu) {
  MPI_Datatype strided;
  MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  Buffer out = make_buffer(output_on_gpu, 100 * world.rank);
  COLLECTIVE(Bcast, bcast, out.address, 1, strided, 1, world.comm);
  EXPECT(out.values[0] == 100 && out.values[1] == 100 * world.rank + 1 && out.values[2] == 102,
         "a strided bcast");
  MPI_Type_free(&strided);
  COLLECTIVE(Bcast, bcast, out.address, LENGTH, MPI_INT, 0, world.comm);
  EXPECT(out.values[LENGTH - 1] == LENGTH - 1, "a bcast gave %d", out.values[LENGTH - 1]);

  // Each row has room for two, gets one, and is followed by a gap.
  int ones[MOST_RANKS];
  int twos[MOST_RANKS];
  int places[MOST_RANKS];
  for (int rank = 0; rank < world.size; ++rank) ones[rank] = 1, twos[rank] = 2, places[rank] = 3 * rank;
  const Buffer in = make_buffer(input_on_gpu, 100 * world.rank);
  out = make_buffer(output_on_gpu, -LENGTH);
  COLLECTIVE(Alltoallv, alltoallv, in.address, ones, places, MPI_INT, out.address, twos, places, MPI_INT,
             world.comm);
  for (int i = 0; i < 3 * world.size; ++i)
    EXPECT(out.values[i] == (i % 3 == 0 ? 100 * (i / 3) + 3 * world.rank : i - LENGTH), "%d at %d",
           out.values[i], i);
}

void check_gpu_buffers(Group world) {
  for (int round = 0; round < 4; ++round) {
    const int where = (round + world.rank) % 4;
    check_sums(world, where & 1, where & 2);
    check_rows(world, where & 1, where & 2);
  }
}
