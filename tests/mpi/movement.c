// The collectives that don't reduce. Each rank describes the same ints by a datatype of its own, every
// ignored argument is garbage, and whole buffers are compared, gaps included.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "tests/mpi/conformance.h"

typedef enum { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, KINDS } Kind;

/// SWAPPED has no gaps, and yet its bytes are not in the order of its signature.
typedef enum { PLAIN, STRIDED, SWAPPED, PAIRED, SHAPES } Shape;
static MPI_Datatype types[SHAPES];

typedef struct {
  Group group;
  Kind kind;
  bool uneven;
  bool in_place;
  int scale;
  int root;
  int variant;  ///< 0 for MPI_INT on all ranks.
} Call;

/// A buffer of one block, or of one for each rank.
typedef struct {
  Shape shape;
  MPI_Datatype type;
  int counts[MOST_RANKS];
  int displacements[MOST_RANKS];
  size_t length;
  int* data;
} Side;

static int ints_per_element(Shape shape) { return shape == SWAPPED || shape == PAIRED ? 2 : 1; }
static bool is_personal(const Call* call) { return call->kind == SCATTER || call->kind == ALLTOALL; }

/// The ints that go from one rank to another.
static int amount(const Call* call, int from, int to) {
  return 2 * call->scale * (call->uneven ? (from + (is_personal(call) ? to : 0) + 1) % 3 : 1);
}

static void write_block(const Call* call, const Side* side, int block, int from, int to) {
  const int first = side->displacements[block] * ints_per_element(side->shape);
  for (int i = 0; i < amount(call, from, to); ++i) {
    const int at = first + i;
    const int place = side->shape == STRIDED ? 2 * at : side->shape == SWAPPED ? at ^ 1 : at;
    side->data[place] = 1 + from + 16 * (is_personal(call) ? to : 0) + 256 * i;
  }
}

static bool has_many_blocks(const Call* call, bool sending) {
  return sending ? is_personal(call) : call->kind != BCAST && call->kind != SCATTER;
}

/// Uneven blocks lie in reverse order, with gaps.
static Side make_side(const Call* call, bool sending) {
  const int rank = call->group.rank;
  const bool many = has_many_blocks(call, sending);
  const int blocks = many ? call->group.size : 1;
  Side side = {.shape = call->variant == 0 ? PLAIN : (rank + call->variant + sending) % SHAPES};
  side.type = types[side.shape];
  int end = 0;
  for (int turn = 0; turn < blocks; ++turn) {
    const int block = call->uneven ? blocks - 1 - turn : turn;
    const int peer = many ? block : call->root;
    const int ints = sending ? amount(call, rank, peer) : amount(call, peer, rank);
    side.counts[block] = ints / ints_per_element(side.shape);
    side.displacements[block] = end;
    end += side.counts[block] + call->uneven;
  }
  side.length = 2 * (size_t)end;
  side.data = allocate(side.length, sizeof(int));
  return side;
}

static Side ignored_side(void* data) {
  Side side = {.type = MPI_DATATYPE_NULL, .data = data};
  memset(side.counts, 0xee, sizeof side.counts);
  return side;
}

/// The same blocks as MPI_Alltoallw takes them.
typedef struct {
  int offsets[MOST_RANKS];
  MPI_Datatype types[MOST_RANKS];
} RowTypes;

static RowTypes row_types_of(const Side* side, int blocks) {
  RowTypes rows = {{0}, {0}};
  for (int block = 0; block < blocks; ++block) {
    rows.offsets[block] = side->displacements[block] * (int)sizeof(int) * (side->shape == PLAIN ? 1 : 2);
    rows.types[block] = side->type;
  }
  return rows;
}

static void invoke(const Call* call, Side in, Side out) {
  MPI_Comm comm = call->group.comm;
  const int root = call->root;
  const int* in_counts = in.type == MPI_DATATYPE_NULL ? NULL : in.counts;
  const int* out_counts = out.type == MPI_DATATYPE_NULL ? NULL : out.counts;
  const int sent = in.counts[0];
  const int received = out.counts[0];
  if (call->kind == BCAST) {
    COLLECTIVE(Bcast, bcast, out.data, received, out.type, root, comm);
  } else if (call->kind == GATHER && call->uneven) {
    COLLECTIVE(Gatherv, gatherv, in.data, sent, in.type, out.data, out_counts, out.displacements, out.type,
               root, comm);
  } else if (call->kind == GATHER) {
    COLLECTIVE(Gather, gather, in.data, sent, in.type, out.data, received, out.type, root, comm);
  } else if (call->kind == SCATTER && call->uneven) {
    COLLECTIVE(Scatterv, scatterv, in.data, in_counts, in.displacements, in.type, out.data, received,
               out.type, root, comm);
  } else if (call->kind == SCATTER) {
    COLLECTIVE(Scatter, scatter, in.data, sent, in.type, out.data, received, out.type, root, comm);
  } else if (call->kind == ALLGATHER && call->uneven) {
    COLLECTIVE(Allgatherv, allgatherv, in.data, sent, in.type, out.data, out_counts, out.displacements,
               out.type, comm);
  } else if (call->kind == ALLGATHER) {
    COLLECTIVE(Allgather, allgather, in.data, sent, in.type, out.data, received, out.type, comm);
  } else if (call->uneven && call->variant % 2 == 1) {
    const RowTypes from = row_types_of(&in, call->group.size);
    const RowTypes to = row_types_of(&out, call->group.size);
    COLLECTIVE(Alltoallw, alltoallw, in.data, in.counts, from.offsets, from.types, out.data, out.counts,
               to.offsets, to.types, comm);
  } else if (call->uneven) {
    COLLECTIVE(Alltoallv, alltoallv, in.data, in_counts, in.displacements, in.type, out.data, out_counts,
               out.displacements, out.type, comm);
  } else {
    COLLECTIVE(Alltoall, alltoall, in.data, sent, in.type, out.data, received, out.type, comm);
  }
}

static void write_input(const Call* call, const Side* side) {
  const int blocks = has_many_blocks(call, true) ? call->group.size : 1;
  for (int to = 0; to < blocks; ++to) write_block(call, side, to, call->group.rank, to);
}

static void write_result(const Call* call, const Side* side) {
  const int rank = call->group.rank;
  if (!has_many_blocks(call, false)) return write_block(call, side, 0, call->root, rank);
  for (int from = 0; from < call->group.size; ++from) write_block(call, side, from, from, rank);
}

static void check_call(const Call* call) {
  const int rank = call->group.rank;
  const bool is_root = rank == call->root;
  const Side input = make_side(call, true);
  const Side output = make_side(call, false);
  const Side expected = make_side(call, false);
  Side in = call->kind == SCATTER && !is_root ? ignored_side((void*)8) : input;
  Side out = call->kind == GATHER && !is_root ? ignored_side((void*)8) : output;
  write_input(call, &input);
  if (call->kind == BCAST && is_root) write_result(call, &output);
  if (call->in_place && call->kind == SCATTER) {
    if (is_root) out = ignored_side(MPI_IN_PLACE);
  } else if (call->in_place && call->kind == ALLTOALL) {
    write_input(call, &output);
    in = ignored_side(MPI_IN_PLACE);
  } else if (call->in_place && out.data == output.data) {
    write_block(call, &output, rank, rank, rank);
    in = ignored_side(MPI_IN_PLACE);
  }
  if (out.data == output.data) write_result(call, &expected);
  invoke(call, in, out);
  EXPECT(memcmp(output.data, expected.data, output.length * sizeof(int)) == 0,
         "kind %d, uneven %d, in place %d, scale %d, root %d, variant %d", call->kind, call->uneven,
         call->in_place, call->scale, call->root, call->variant);
  const Side intact = make_side(call, true);
  write_input(call, &intact);
  EXPECT(memcmp(input.data, intact.data, input.length * sizeof(int)) == 0, "kind %d wrote its input",
         call->kind);
  free(intact.data);
  free(input.data);
  free(output.data);
  free(expected.data);
}

static void check_kind(Call call) {
  static const int scales[] = {0, 3, 9000};
  for (size_t index = 0; index < sizeof scales / sizeof *scales; ++index) {
    call.scale = scales[index];
    for (call.variant = 0; call.variant <= SHAPES; ++call.variant) {
      call.root = call.variant % call.group.size;
      check_call(&call);
    }
  }
}

void check_movement(Group group) {
  types[PLAIN] = MPI_INT;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &types[STRIDED]);
  MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &types[SWAPPED]);
  MPI_Type_contiguous(2, MPI_INT, &types[PAIRED]);
  for (Shape shape = STRIDED; shape < SHAPES; ++shape) MPI_Type_commit(&types[shape]);
  COLLECTIVE(Barrier, barrier, group.comm);
  for (Kind kind = BCAST; kind < KINDS; ++kind) {
    for (int flags = 0; flags < (kind == BCAST ? 1 : 4); ++flags)
      check_kind((Call){.group = group, .kind = kind, .uneven = flags & 1, .in_place = flags & 2});
  }
  for (Shape shape = STRIDED; shape < SHAPES; ++shape) MPI_Type_free(&types[shape]);
  check_transposes(group);
}
