// The arguments of a collective that Fortran calls, as C would have passed them.
#pragma once

#include <type_traits>

#include "runtime/bindings/mpi/language.hpp"

#if TUTTI_MPI_FORTRAN_BYPASSES_C
/// The common blocks whose addresses Fortran passes for MPI_IN_PLACE and MPI_BOTTOM.
extern "C" [[gnu::weak, gnu::visibility("default")]] int mpi_fortran_in_place_;
extern "C" [[gnu::weak, gnu::visibility("default")]] int mpi_fortran_bottom_;
#endif

namespace tutti::mpi {

inline void* buffer_from_fortran(void* address) {
#if TUTTI_MPI_FORTRAN_BYPASSES_C
  if (address == nullptr || address == &mpi_fortran_bottom_) return MPI_BOTTOM;
  if (address == &mpi_fortran_in_place_) return MPI_IN_PLACE;
#endif
  return address;
}

/// `T` is the parameter's type in C. Where handles are ints, they are the same in both languages.
template <class T>
auto from_fortran(void* argument) {
  const auto* integer = static_cast<const int*>(argument);
  if constexpr (std::is_same_v<T, int>) {
    return *integer;
  } else if constexpr (std::is_same_v<T, const int*>) {
    return integer;
  } else if constexpr (std::is_same_v<T, const MPI_Datatype*>) {
    return Handles<Datatypes>(argument, Language::fortran);
  } else if constexpr (std::is_same_v<T, MPI_Comm>) {
    return Communicators::from_fortran(*integer);
  } else if constexpr (std::is_same_v<T, MPI_Datatype>) {
    return Datatypes::from_fortran(*integer);
  } else if constexpr (std::is_same_v<T, MPI_Op>) {
    return Operators::from_fortran(*integer);
  } else {
    return buffer_from_fortran(argument);
  }
}

}  // namespace tutti::mpi
