// The collectives that reduce, against a scalar fold in rank order.
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/mpi/conformance.h"

typedef enum { ALLREDUCE, REDUCE, SCAN, EXSCAN, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, KINDS } Kind;

/// A datatype and an operator, with the reference for them.
typedef struct {
  const char* name;
  MPI_Datatype type;
  MPI_Op op;
  size_t extent;
  void (*make)(void* element, int rank, int index);
  void (*fold)(void* left, const void* right);
  bool (*equal)(const void* left, const void* right);
} Operation;

// NOLINTBEGIN(bugprone-macro-parentheses)
/// `value` is that of `rank` at `i`; `combined` and `same` speak of `a` and `b`.
#define REFERENCE(name, T, value, combined, same)                                           \
  static void make_##name(void* element, int rank, int i) { *(T*)element = value; }         \
  static void fold_##name(void* left, const void* right) {                                  \
    const T a = *(T*)left, b = *(const T*)right;                                            \
    *(T*)left = combined;                                                                   \
  }                                                                                         \
  static bool equal_##name(const void* left, const void* right) {                           \
    const T a = *(const T*)left, b = *(const T*)right;                                      \
    return same;                                                                            \
  }                                                                                         \
  static Operation name(MPI_Datatype type, MPI_Op op) {                                     \
    return (Operation){#name, type, op, sizeof(T), make_##name, fold_##name, equal_##name}; \
  }
#define SCALAR(name, T, value, combined) REFERENCE(name, T, value, combined, a == b)
#define PAIR(name, V, Index, better)                                                       \
  typedef struct {                                                                         \
    V value;                                                                               \
    Index index;                                                                           \
  } Pair_##name;                                                                           \
  REFERENCE(name, Pair_##name, ((Pair_##name){(rank + i) / 2 % 3 - 1, 50 - rank}),         \
            (a.value better b.value || (a.value == b.value && a.index < b.index) ? a : b), \
            a.value == b.value && a.index == b.index)
// NOLINTEND(bugprone-macro-parentheses)

SCALAR(sum_int, int, (rank * 1000) - i, a + b)
SCALAR(sum_u8, uint8_t, rank % 2 ? 253 : 5 + i, a + b)
SCALAR(sum_float, float, rank + i % 64, a + b)
SCALAR(sum_long_double, long double, rank + i + 0.5L, a + b)
SCALAR(sum_complex, double complex, rank + i * I, a + b)
SCALAR(prod_double, double, 1 + (rank + i) % 3, (a * b))
SCALAR(prod_complex, float complex, 1 + rank % 2 + i % 2 * I, (a * b))
SCALAR(min_unsigned_long, unsigned long, (rank + i) % 2 ? ~0UL : 0, a < b ? a : b)
SCALAR(min_signed_char, signed char, (rank + i) % 7 - 3, a < b ? a : b)
SCALAR(max_unsigned_short, unsigned short, (rank + i) % 2 ? 0xffff : 1, a > b ? a : b)
SCALAR(max_long_long, long long, (rank - i) * (1LL << 33), a > b ? a : b)
SCALAR(land_bool, bool, (rank + i) % 5, (a && b))
SCALAR(lor_int, int, (rank + i) % 5 == 0, a || b)
SCALAR(lxor_short, short, (rank + i) % 3 == 0, !a != !b)
SCALAR(band_byte, uint8_t, ~(1 << (rank + i) % 8), (a & b))
SCALAR(bor_unsigned, unsigned, 1U << (rank + i) % 32, a | b)
SCALAR(bxor_aint, MPI_Aint, rank * 77 + i, a ^ b)
PAIR(minloc_double, double, int, <)
PAIR(maxloc_float, float, int, >)
PAIR(minloc_long, long, int, <)
PAIR(maxloc_int, int, int, >)
PAIR(minloc_short, short, int, <)
PAIR(maxloc_long_double, long double, int, >)
PAIR(minloc_two_reals, float, float, <)

/// A string of hexadecimal digits. Appending them does not commute. The datatype leaves out `gap`.
typedef struct {
  uint64_t gap;
  uint64_t digits;
  uint32_t length;
} Digits;
REFERENCE(append, Digits, ((Digits){0, (rank + i) % 16, 1}),
          ((Digits){0, a.digits << 4 * b.length | b.digits, a.length + b.length}),
          a.gap == b.gap && a.digits == b.digits && a.length == b.length)

/// The same in an element of 3 bytes without gaps, which no chunk is a multiple of.
typedef struct {
  uint8_t first, last, sum;
} Ends;
REFERENCE(join, Ends, ((Ends){rank + i, rank + i, rank}), ((Ends){a.first, b.last, a.sum + b.sum}),
          memcmp(&a, &b, sizeof a) == 0)

static void user_append(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  const Digits* left = in;
  Digits* right = inout;
  for (int i = 0; i < *count; ++i) {
    right[i].digits |= left[i].digits << 4 * right[i].length;
    right[i].length += left[i].length;
  }
}

static void user_join(void* in, void* inout, int* count, MPI_Datatype* type) {
  (void)type;
  const Ends* left = in;
  Ends* right = inout;
  for (int i = 0; i < *count; ++i)
    right[i] = (Ends){left[i].first, right[i].last, left[i].sum + right[i].sum};
}

static void user_sum(void* in, void* inout, int* count, MPI_Datatype* type) {
  EXPECT(*type == MPI_INT, "the operator was given another datatype");
  for (int i = 0; i < *count; ++i) ((int*)inout)[i] += ((const int*)in)[i];
}

typedef struct {
  Group group;
  Operation operation;
  Kind kind;
  int count;
  bool in_place;
} Call;

/// Compares `count` elements with the fold over ranks 0 to `ranks` - 1, from index `first` on.
static void expect_fold(const Call* call, const char* result, int first, int count, int ranks) {
  const Operation* operation = &call->operation;
  for (int i = 0; i < count && ranks > 0; ++i) {
    max_align_t total[2];
    max_align_t next[2];
    operation->make(total, 0, first + i);
    for (int rank = 1; rank < ranks; ++rank) {
      operation->make(next, rank, first + i);
      operation->fold(total, next);
    }
    EXPECT(operation->equal(result + i * operation->extent, total),
           "%s, kind %d, in place %d: element %d of %d", operation->name, call->kind, call->in_place, i,
           count);
  }
}

static void check_call(const Call* call) {
  const Group group = call->group;
  const int root = group.size - 1;
  int counts[MOST_RANKS] = {0};
  int length = call->kind >= REDUCE_SCATTER_BLOCK ? 0 : call->count;
  int first = 0;
  for (int rank = 0; rank < group.size; ++rank) {
    counts[rank] = call->kind == REDUCE_SCATTER ? call->count * ((rank + 1) % 3) : call->count;
    if (call->kind < REDUCE_SCATTER_BLOCK) continue;
    if (rank == group.rank) first = length;
    length += counts[rank];
  }
  char* input = allocate(length, call->operation.extent);
  char* output = allocate(length, call->operation.extent);
  const bool has_output = call->kind != REDUCE || group.rank == root;
  const bool in_place = call->in_place && has_output;
  for (int i = 0; i < length; ++i)
    call->operation.make((in_place ? output : input) + i * call->operation.extent, group.rank, i);

  const void* in = in_place ? MPI_IN_PLACE : length == 0 ? NULL : input;
  void* out = has_output && length != 0 ? output : NULL;
  MPI_Datatype type = call->operation.type;
  MPI_Op op = call->operation.op;
  if (call->kind == ALLREDUCE) COLLECTIVE(Allreduce, allreduce, in, out, call->count, type, op, group.comm);
  if (call->kind == REDUCE) COLLECTIVE(Reduce, reduce, in, out, call->count, type, op, root, group.comm);
  if (call->kind == SCAN) COLLECTIVE(Scan, scan, in, out, call->count, type, op, group.comm);
  if (call->kind == EXSCAN) COLLECTIVE(Exscan, exscan, in, out, call->count, type, op, group.comm);
  if (call->kind == REDUCE_SCATTER_BLOCK)
    COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, in, out, call->count, type, op, group.comm);
  if (call->kind == REDUCE_SCATTER)
    COLLECTIVE(Reduce_scatter, reduce_scatter, in, out, counts, type, op, group.comm);

  const int ranks = call->kind == SCAN ? group.rank + 1 : call->kind == EXSCAN ? group.rank : group.size;
  if (has_output) expect_fold(call, output, first, counts[group.rank], ranks);
  free(input);
  free(output);
}

static void check_everywhere(Group group, Operation operation) {
  static const int counts[] = {0, 2, 513, 12000};
  for (Kind kind = ALLREDUCE; kind < KINDS; ++kind) {
    for (size_t index = 0; index < sizeof counts / sizeof *counts; ++index) {
      check_call(&(Call){group, operation, kind, counts[index], false});
      check_call(&(Call){group, operation, kind, counts[index], true});
    }
  }
}

static void check_user_operators(Group group) {
  MPI_Datatype fields;
  MPI_Datatype digits;
  MPI_Datatype ends;
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){offsetof(Digits, digits), offsetof(Digits, length)},
                         (MPI_Datatype[]){MPI_UINT64_T, MPI_UINT32_T}, &fields);
  MPI_Type_create_resized(fields, 0, sizeof(Digits), &digits);
  MPI_Type_contiguous(3, MPI_UINT8_T, &ends);
  MPI_Type_commit(&digits);
  MPI_Type_commit(&ends);
  MPI_Op op;
  MPI_Op_create(user_sum, true, &op);
  check_everywhere(group, sum_int(MPI_INT, op));
  MPI_Op_free(&op);
  MPI_Op_create(user_append, false, &op);
  check_everywhere(group, append(digits, op));
  MPI_Op_free(&op);
  MPI_Op_create(user_join, false, &op);
  check_everywhere(group, join(ends, op));
  MPI_Datatype nothing;
  MPI_Type_contiguous(0, MPI_DOUBLE, &nothing);
  MPI_Type_commit(&nothing);
  double untouched[] = {1, 2};
  MPI_Allreduce(&untouched[0], &untouched[1], 1, nothing, op, group.comm);
  EXPECT(untouched[1] == 2, "an element of no bytes was written");
  MPI_Type_free(&nothing);
  MPI_Op_free(&op);
  MPI_Type_free(&fields);
  MPI_Type_free(&digits);
  MPI_Type_free(&ends);
}

void check_reductions(Group group) {
  const Operation operations[] = {
      sum_int(MPI_INTEGER, MPI_SUM),
      sum_u8(MPI_UINT8_T, MPI_SUM),
      sum_float(MPI_FLOAT, MPI_SUM),
      sum_long_double(MPI_LONG_DOUBLE, MPI_SUM),
      prod_double(MPI_DOUBLE, MPI_PROD),
      prod_complex(MPI_C_FLOAT_COMPLEX, MPI_PROD),
      min_unsigned_long(MPI_UNSIGNED_LONG, MPI_MIN),
      min_signed_char(MPI_SIGNED_CHAR, MPI_MIN),
      max_unsigned_short(MPI_UNSIGNED_SHORT, MPI_MAX),
      max_long_long(MPI_LONG_LONG, MPI_MAX),
      land_bool(MPI_C_BOOL, MPI_LAND),
      lor_int(MPI_INT, MPI_LOR),
      lor_int(MPI_LOGICAL, MPI_LOR),
      lxor_short(MPI_SHORT, MPI_LXOR),
      band_byte(MPI_BYTE, MPI_BAND),
      bor_unsigned(MPI_UNSIGNED, MPI_BOR),
      bxor_aint(MPI_AINT, MPI_BXOR),
      maxloc_float(MPI_FLOAT_INT, MPI_MAXLOC),
      minloc_long(MPI_LONG_INT, MPI_MINLOC),
      maxloc_int(MPI_2INT, MPI_MAXLOC),
      minloc_short(MPI_SHORT_INT, MPI_MINLOC),
      maxloc_long_double(MPI_LONG_DOUBLE_INT, MPI_MAXLOC),
      minloc_two_reals(MPI_2REAL, MPI_MINLOC),
  };
  for (size_t index = 0; index < sizeof operations / sizeof *operations; ++index) {
    check_call(&(Call){group, operations[index], ALLREDUCE, 1, false});
    check_call(&(Call){group, operations[index], ALLREDUCE, 33, true});
  }
  check_everywhere(group, sum_int(MPI_INT, MPI_SUM));
  check_everywhere(group, sum_complex(MPI_C_DOUBLE_COMPLEX, MPI_SUM));
  check_everywhere(group, minloc_double(MPI_DOUBLE_INT, MPI_MINLOC));
  check_user_operators(group);
}
