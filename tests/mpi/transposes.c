// MPI_Alltoallw as a parallel FFT uses it: each row is one element of a datatype of its own, and some of
// those are a single run of bytes, which the interposer does not pack.
#include <stdlib.h>

#include "tests/mpi/conformance.h"

/// BACKWARDS has no gaps either, and yet its bytes are not in the order of its signature.
typedef enum { SLABS, SLABS_REVERSED, COLUMNS, BACKWARDS, CUTS } Cut;

/// An array of `ranks` rows of `length` ints each.
typedef struct {
  Cut cut;
  int ranks;
  int length;
  int counts[MOST_RANKS];
  int offsets[MOST_RANKS];
  MPI_Datatype types[MOST_RANKS];
  int* data;
} Array;

static int* place_of(const Array* array, int row, int index) {
  if (array->cut == COLUMNS) return &array->data[index * array->ranks + row];
  const int slab = array->cut == SLABS_REVERSED ? array->ranks - 1 - row : row;
  return &array->data[slab * array->length + (array->cut == BACKWARDS ? array->length - 1 - index : index)];
}

static Array make_array(Cut cut, int ranks, int length) {
  Array array = {cut, ranks, length, .data = allocate((size_t)ranks * length, sizeof(int))};
  for (int row = 0; row < ranks; ++row) {
    MPI_Datatype* type = &array.types[row];
    array.counts[row] = 1;
    if (cut == BACKWARDS) {
      array.offsets[row] = (int)((place_of(&array, row, 0) - array.data) * sizeof(int));
      MPI_Type_vector(length, 1, -1, MPI_INT, type);
    } else if (cut == COLUMNS) {
      MPI_Type_create_subarray(2, (int[]){length, ranks}, (int[]){length, 1}, (int[]){0, row}, MPI_ORDER_C,
                               MPI_INT, type);
    } else {
      MPI_Type_create_subarray(2, (int[]){ranks, length}, (int[]){1, length},
                               (int[]){cut == SLABS ? row : ranks - 1 - row, 0}, MPI_ORDER_C, MPI_INT, type);
    }
    MPI_Type_commit(type);
  }
  return array;
}

static void free_array(Array* array) {
  for (int row = 0; row < array->ranks; ++row) MPI_Type_free(&array->types[row]);
  free(array->data);
}

static int value(int from, int to, int index) { return 1 + from + MOST_RANKS * (to + MOST_RANKS * index); }

/// With CUTS for `from`, the call is in place.
static void check_transpose(Group group, Cut from, Cut to, int length) {
  Array in = make_array(from == CUTS ? to : from, group.size, length);
  Array out = make_array(to, group.size, length);
  for (int row = 0; row < group.size; ++row) {
    for (int index = 0; index < length; ++index)
      *place_of(from == CUTS ? &out : &in, row, index) = value(group.rank, row, index);
  }
  COLLECTIVE(Alltoallw, alltoallw, from == CUTS ? MPI_IN_PLACE : in.data, in.counts, in.offsets, in.types,
             out.data, out.counts, out.offsets, out.types, group.comm);
  for (int row = 0; row < group.size; ++row) {
    for (int index = 0; index < length; ++index) {
      EXPECT(*place_of(&out, row, index) == value(row, group.rank, index),
             "cuts %d and %d, length %d, row %d, index %d", from, to, length, row, index);
    }
  }
  free_array(&in);
  free_array(&out);
}

void check_transposes(Group group) {
  for (Cut from = SLABS; from <= CUTS; ++from) {
    for (Cut to = SLABS; to < CUTS; ++to) {
      check_transpose(group, from, to, 5);
      check_transpose(group, from, to, 10000);
    }
  }
}
