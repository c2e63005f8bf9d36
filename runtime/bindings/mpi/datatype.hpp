// Any MPI datatype, and the conversion between its layout and plain bytes. Nothing about a derived datatype
// is kept from one call to the next, since its handle may by then name another.
#pragma once

#include <optional>
#include <utility>

#include "runtime/bindings/mpi/predefined.hpp"

namespace tutti::mpi {

struct Datatype {
  MPI_Datatype handle = MPI_DATATYPE_NULL;
  std::size_t bytes = 0;  ///< Of one packed element.
  std::ptrdiff_t extent = 0;
  bool dense = true;  ///< An array of it is its own packed form.
  PredefinedType predefined = {};
  MPI_Comm comm = MPI_COMM_NULL;  ///< That of the call, whose error handler hears of faults in packing.
  /// Of a derived datatype whose one element is its own packed form: the offset of its first byte.
  std::optional<std::ptrdiff_t> run_start = {};
  std::size_t value_bytes = 0;  ///< Of the pair's first field, after `pack_as_struct`.

  /// Throws for a handle that is null or was never committed.
  static Datatype of(MPI_Datatype handle, MPI_Comm comm);

  /// If so many elements are their own packed form, as a slab of an array is: the offset of its first byte.
  [[nodiscard]] std::optional<std::ptrdiff_t> packed_at(std::size_t count) const {
    if (dense) return 0;
    return count == 1 ? run_start : std::nullopt;
  }

  /// For a pair type with gaps: its packed form becomes a whole C struct, as Tutti's own operators need.
  void pack_as_struct() { value_bytes = std::exchange(bytes, predefined.bytes) - sizeof(int); }

  /// `elements` may be in GPU memory.
  void pack(const void* elements, std::size_t count, void* packed) const;
  void unpack(const void* packed, std::size_t count, void* elements) const;
  /// Overwrites only the first `length` packed bytes of one element.
  void unpack_start(const void* packed, std::size_t length, void* element) const;
};

/// The sum may start from MPI_BOTTOM, which is null.
inline void* displaced(const void* address, std::ptrdiff_t bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) +
                                 static_cast<std::uintptr_t>(bytes));
}

}  // namespace tutti::mpi
