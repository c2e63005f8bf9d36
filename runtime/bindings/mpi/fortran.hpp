// The Fortran form of a C entry point. It serves mpif.h and both modules alike: every argument comes by
// reference, a handle of mpi_f08 is a struct of one integer, and there the error argument may be absent.
#pragma once

#include <mpi.h>

#include <type_traits>

#include "runtime/bindings/mpi/symbols.h"

#if TUTTI_MPI_FORTRAN_BYPASSES_C
/// The common blocks whose addresses Fortran passes for MPI_IN_PLACE and MPI_BOTTOM.
extern "C" [[gnu::weak, gnu::visibility("default")]] int mpi_fortran_in_place_;
extern "C" [[gnu::weak, gnu::visibility("default")]] int mpi_fortran_bottom_;
#endif

namespace tutti::mpi {

static_assert(std::is_same_v<MPI_Fint, int>, "arrays of counts are passed on as they are");

inline void* buffer_from_fortran(void* address) {
#if TUTTI_MPI_FORTRAN_BYPASSES_C
  if (address == nullptr || address == &mpi_fortran_bottom_) return MPI_BOTTOM;
  if (address == &mpi_fortran_in_place_) return MPI_IN_PLACE;
#endif
  return address;
}

/// Where handles are ints, they are the same in both languages.
template <class T>
T from_fortran(void* argument) {
  const auto* integer = static_cast<const MPI_Fint*>(argument);
  if constexpr (std::is_same_v<T, int>) {
    return *integer;
  } else if constexpr (std::is_same_v<T, const int*>) {
    return integer;
  } else if constexpr (std::is_same_v<T, MPI_Comm>) {
    return PMPI_Comm_f2c(*integer);
  } else if constexpr (std::is_same_v<T, MPI_Datatype>) {
    return PMPI_Type_f2c(*integer);
  } else if constexpr (std::is_same_v<T, MPI_Op>) {
    return PMPI_Op_f2c(*integer);
  } else {
    return buffer_from_fortran(argument);
  }
}

template <class>
using Reference = void*;

template <auto function>
struct Fortran;

template <class... Parameters, int (*function)(Parameters...)>
struct Fortran<function> {
  static void call(Reference<Parameters>... arguments, MPI_Fint* error) {
    const int code = function(from_fortran<Parameters>(arguments)...);
    if (error != nullptr) *error = code;
  }
};

}  // namespace tutti::mpi
