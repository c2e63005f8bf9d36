// The arguments of every collective in one form. All of it is inlined into each entry point, where the kind
// is a constant.
#pragma once

#include <tutti/call.hpp>
#include <tutti/kind.hpp>

#include "runtime/bindings/mpi/datatype.hpp"
#include "runtime/bindings/mpi/language.hpp"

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
  /// In MPI_Alltoallw each row has a datatype of its own, and displacements count in bytes.
  bool has_row_types = false;
  Handles<Datatypes> row_types = {};
};

struct MpiCall {
  Kind kind;
  MPI_Comm comm;
  UserBuffer input = {};
  UserBuffer output = {};
  int root = 0;
  MPI_Op op = {};

  [[nodiscard]] const kinds::KindTraits& traits() const { return kinds::traits(kind); }

  /// Whether MPI_IN_PLACE stands where it may. In a kind with a root, only the root may pass it.
  [[nodiscard]] bool in_place(int rank) const {
    const UserBuffer& replaced = kind == Kind::scatter ? output : input;
    return replaced.address == MPI_IN_PLACE && (!traits().rooted || rank == root);
  }

  [[nodiscard]] bool has_result(int rank) const { return kinds::has_result(kind, rank, root); }

  /// For the kinds that don't reduce: whether that buffer's arguments count on this rank.
  [[nodiscard]] bool describes_input(int rank) const {
    return kinds::has_input(kind, rank, root) && (kind == Kind::scatter || !in_place(rank));
  }
  [[nodiscard]] bool describes_output(int rank) const {
    return has_result(rank) && (kind != Kind::scatter || !in_place(rank));
  }
};

/// One function for each collective, with the parameters of the MPI function.
namespace arguments_of {

using Count = std::int64_t;

inline MpiCall barrier(MPI_Comm comm) { return {Kind::barrier, comm}; }

inline MpiCall bcast(void* data, Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  return {Kind::bcast, comm, {}, {data, count, type}, root};
}

inline MpiCall reduce(const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, int root,
                      MPI_Comm comm) {
  return {Kind::reduce, comm, {in, count, type}, {out, count, type}, root, op};
}

template <Kind kind>
MpiCall unrooted_reduction(const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op,
                           MPI_Comm comm) {
  return {kind, comm, {in, count, type}, {out, count, type}, 0, op};
}
inline constexpr auto& allreduce = unrooted_reduction<Kind::allreduce>;
inline constexpr auto& scan = unrooted_reduction<Kind::scan>;
inline constexpr auto& exscan = unrooted_reduction<Kind::exscan>;
inline constexpr auto& reduce_scatter_block = unrooted_reduction<Kind::reduce_scatter>;

inline MpiCall reduce_scatter(const void* in, void* out, Numbers counts, MPI_Datatype type, MPI_Op op,
                              MPI_Comm comm) {
  return {Kind::reduce_scatter, comm, {in, 0, type, true, counts}, {out, 0, type}, 0, op};
}

template <Kind kind>
MpiCall rooted_movement(const void* in, Count in_count, MPI_Datatype in_type, void* out, Count out_count,
                        MPI_Datatype out_type, int root, MPI_Comm comm) {
  return {kind, comm, {in, in_count, in_type}, {out, out_count, out_type}, root};
}
inline constexpr auto& gather = rooted_movement<Kind::gather>;
inline constexpr auto& scatter = rooted_movement<Kind::scatter>;

template <Kind kind>
MpiCall unrooted_movement(const void* in, Count in_count, MPI_Datatype in_type, void* out, Count out_count,
                          MPI_Datatype out_type, MPI_Comm comm) {
  return {kind, comm, {in, in_count, in_type}, {out, out_count, out_type}};
}
inline constexpr auto& allgather = unrooted_movement<Kind::allgather>;
inline constexpr auto& alltoall = unrooted_movement<Kind::alltoall>;

inline MpiCall gatherv(const void* in, Count count, MPI_Datatype in_type, void* out, Numbers counts,
                       Numbers places, MPI_Datatype out_type, int root, MPI_Comm comm) {
  return {Kind::gather, comm, {in, count, in_type}, {out, 0, out_type, true, counts, places}, root};
}

inline MpiCall allgatherv(const void* in, Count count, MPI_Datatype in_type, void* out, Numbers counts,
                          Numbers places, MPI_Datatype out_type, MPI_Comm comm) {
  return {Kind::allgather, comm, {in, count, in_type}, {out, 0, out_type, true, counts, places}};
}

inline MpiCall scatterv(const void* in, Numbers counts, Numbers places, MPI_Datatype in_type, void* out,
                        Count count, MPI_Datatype out_type, int root, MPI_Comm comm) {
  return {Kind::scatter, comm, {in, 0, in_type, true, counts, places}, {out, count, out_type}, root};
}

inline MpiCall alltoallv(const void* in, Numbers in_counts, Numbers in_places, MPI_Datatype in_type,
                         void* out, Numbers out_counts, Numbers out_places, MPI_Datatype out_type,
                         MPI_Comm comm) {
  return {Kind::alltoall,
          comm,
          {in, 0, in_type, true, in_counts, in_places},
          {out, 0, out_type, true, out_counts, out_places}};
}

inline MpiCall alltoallw(const void* in, Numbers in_counts, Numbers in_places, Handles<Datatypes> in_types,
                         void* out, Numbers out_counts, Numbers out_places, Handles<Datatypes> out_types,
                         MPI_Comm comm) {
  return {Kind::alltoall,
          comm,
          {in, 0, {}, true, in_counts, in_places, true, in_types},
          {out, 0, {}, true, out_counts, out_places, true, out_types}};
}

}  // namespace arguments_of

}  // namespace tutti::mpi
