// The arguments of every collective in one form, and the Tutti call for the common case. All of it is inlined
// into each entry point, where the kind is a constant.
#pragma once

#include <tutti/call.hpp>

#include "runtime/bindings/mpi/datatype.hpp"

namespace tutti::mpi {

/// An array of counts or displacements: ints, or the wider integers of the large-count forms.
class Numbers {
 public:
  Numbers() = default;
  template <class T>
  Numbers(const T* values) : values_(values), wide_(sizeof(T) != sizeof(int)) {
    static_assert(sizeof(T) == sizeof(int) || sizeof(T) == sizeof(std::int64_t));
  }

  explicit operator bool() const { return values_ != nullptr; }
  std::int64_t operator[](int index) const {
    return wide_ ? static_cast<const std::int64_t*>(values_)[index] : static_cast<const int*>(values_)[index];
  }

 private:
  const void* values_ = nullptr;
  bool wide_ = false;
};

/// Any of it may be garbage where MPI says that it is ignored.
struct UserBuffer {
  const void* address = nullptr;
  std::int64_t count = 0;  ///< In each row, unless they are uneven.
  MPI_Datatype type = {};
  bool uneven = false;
  Numbers counts = {};
  Numbers displacements = {};
};

struct Arguments {
  Kind kind;
  MPI_Comm comm;
  UserBuffer input = {};
  UserBuffer output = {};
  int root = 0;
  MPI_Op op = {};

  [[nodiscard]] bool reduces() const {
    return (kind >= Kind::reduce && kind <= Kind::exscan) || kind == Kind::reduce_scatter;
  }
  [[nodiscard]] bool uses_output(int rank) const {
    return kind == Kind::gather || kind == Kind::reduce ? rank == root : kind != Kind::exscan || rank != 0;
  }
  /// Whether MPI_IN_PLACE stands where it may.
  [[nodiscard]] bool in_place(int rank) const {
    const bool only_root = kind == Kind::gather || kind == Kind::reduce || kind == Kind::scatter;
    return (kind == Kind::scatter ? output : input).address == MPI_IN_PLACE && (!only_root || rank == root);
  }

  /// For the kinds that don't reduce: whether that buffer's arguments count on this rank.
  [[nodiscard]] bool describes_input(int rank) const {
    return kind == Kind::scatter ? rank == root : kind != Kind::bcast && !in_place(rank);
  }
  [[nodiscard]] bool describes_output(int rank) const {
    return kind == Kind::scatter ? !in_place(rank) : uses_output(rank);
  }
};

/// One function for each collective, with the parameters of the MPI function.
namespace arguments_of {

using Count = std::int64_t;

inline Arguments barrier(MPI_Comm comm) { return {Kind::barrier, comm}; }

inline Arguments bcast(void* data, Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  return {Kind::bcast, comm, {}, {data, count, type}, root};
}

inline Arguments reduce(const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, int root,
                        MPI_Comm comm) {
  return {Kind::reduce, comm, {in, count, type}, {out, count, type}, root, op};
}

template <Kind kind>
Arguments unrooted_reduction(const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm) {
  return {kind, comm, {in, count, type}, {out, count, type}, 0, op};
}
inline constexpr auto& allreduce = unrooted_reduction<Kind::allreduce>;
inline constexpr auto& scan = unrooted_reduction<Kind::scan>;
inline constexpr auto& exscan = unrooted_reduction<Kind::exscan>;
inline constexpr auto& reduce_scatter_block = unrooted_reduction<Kind::reduce_scatter>;

inline Arguments reduce_scatter(const void* in, void* out, Numbers counts, MPI_Datatype type, MPI_Op op,
                                MPI_Comm comm) {
  return {Kind::reduce_scatter, comm, {in, 0, type, true, counts}, {out, 0, type}, 0, op};
}

template <Kind kind>
Arguments rooted_movement(const void* in, Count in_count, MPI_Datatype in_type, void* out, Count out_count,
                          MPI_Datatype out_type, int root, MPI_Comm comm) {
  return {kind, comm, {in, in_count, in_type}, {out, out_count, out_type}, root};
}
inline constexpr auto& gather = rooted_movement<Kind::gather>;
inline constexpr auto& scatter = rooted_movement<Kind::scatter>;

template <Kind kind>
Arguments unrooted_movement(const void* in, Count in_count, MPI_Datatype in_type, void* out, Count out_count,
                            MPI_Datatype out_type, MPI_Comm comm) {
  return {kind, comm, {in, in_count, in_type}, {out, out_count, out_type}};
}
inline constexpr auto& allgather = unrooted_movement<Kind::allgather>;
inline constexpr auto& alltoall = unrooted_movement<Kind::alltoall>;

inline Arguments gatherv(const void* in, Count count, MPI_Datatype in_type, void* out, Numbers counts,
                         Numbers places, MPI_Datatype out_type, int root, MPI_Comm comm) {
  return {Kind::gather, comm, {in, count, in_type}, {out, 0, out_type, true, counts, places}, root};
}

inline Arguments allgatherv(const void* in, Count count, MPI_Datatype in_type, void* out, Numbers counts,
                            Numbers places, MPI_Datatype out_type, MPI_Comm comm) {
  return {Kind::allgather, comm, {in, count, in_type}, {out, 0, out_type, true, counts, places}};
}

inline Arguments scatterv(const void* in, Numbers counts, Numbers places, MPI_Datatype in_type, void* out,
                          Count count, MPI_Datatype out_type, int root, MPI_Comm comm) {
  return {Kind::scatter, comm, {in, 0, in_type, true, counts, places}, {out, count, out_type}, root};
}

inline Arguments alltoallv(const void* in, Numbers in_counts, Numbers in_places, MPI_Datatype in_type,
                           void* out, Numbers out_counts, Numbers out_places, MPI_Datatype out_type,
                           MPI_Comm comm) {
  return {Kind::alltoall,
          comm,
          {in, 0, in_type, true, in_counts, in_places},
          {out, 0, out_type, true, out_counts, out_places}};
}

}  // namespace arguments_of

/// The bytes of a row of a predefined datatype without gaps; negative for anything else.
[[gnu::always_inline]] inline std::int64_t plain_bytes(const UserBuffer& buffer) {
  const PredefinedType* type = predefined_types.find(buffer.type);
  std::int64_t bytes = 0;
  const bool plain = type != nullptr && type->bytes != 0 && !type->has_gaps && buffer.address != MPI_IN_PLACE;
  return plain && !__builtin_mul_overflow(buffer.count, type->bytes, &bytes) ? bytes : -1;
}

[[gnu::always_inline]] inline bool describe_plain_reduction(const Arguments& given, int rank, Call& call) {
  const PredefinedType* type = predefined_types.find(given.input.type);
  const PredefinedOp* op = predefined_ops.find(given.op);
  if (type == nullptr || op == nullptr || (type->native & op->bit) == 0) return false;
  if (type->has_gaps || given.input.count < 0) return false;
  if (given.in_place(rank)) call.input = call.output;
  if (!given.uses_output(rank)) call.output = nullptr;
  call.type = type->type;
  call.op = op->op;
  call.count = static_cast<std::size_t>(given.input.count) * type->lanes;
  return call.input != MPI_IN_PLACE && call.output != MPI_IN_PLACE;
}

[[gnu::always_inline]] inline bool describe_plain_movement(const Arguments& given, int rank, Call& call) {
  const bool in_place = given.in_place(rank);
  const bool has_input = given.describes_input(rank);
  const bool has_output = given.describes_output(rank);
  const std::int64_t bytes = has_input ? plain_bytes(given.input) : plain_bytes(given.output);
  call.count = static_cast<std::size_t>(bytes);
  const std::size_t own_row = given.kind == Kind::alltoall ? 0 : rank * call.count;
  if (in_place && given.kind == Kind::scatter) call.output = displaced(call.input, own_row);
  if (in_place && given.kind != Kind::scatter) call.input = displaced(call.output, own_row);
  return bytes >= 0 && (!has_input || !has_output || plain_bytes(given.output) == bytes);
}

/// Completes a default `call`, if the arguments are valid, the rows even, and the datatypes and the operator
/// Tutti's own. The general path would make the same call.
[[gnu::always_inline]] inline bool describe_plain(const Arguments& given, int rank, int size, Call& call) {
  if (given.kind == Kind::barrier) return true;
  if (given.input.uneven || given.output.uneven ||
      (given.root != 0 && unsigned(given.root) >= unsigned(size)))
    return false;
  call.kind = given.kind;
  call.root = given.root;
  call.input = given.input.address;
  call.output = const_cast<void*>(given.output.address);
  return given.reduces() ? describe_plain_reduction(given, rank, call)
                         : describe_plain_movement(given, rank, call);
}

}  // namespace tutti::mpi
