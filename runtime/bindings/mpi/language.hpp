// Handles as C and as Fortran pass them. mpif.h and both modules look alike from here: every argument comes
// by reference, and a handle of mpi_f08 is a struct of one integer.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "runtime/bindings/mpi/symbols.h"

namespace tutti::mpi {

enum class Language : std::uint8_t { c, fortran };

/// A struct for each kind of handle, because in MPICH they all are `int`. Under the standard ABI no Fortran
/// symbol is intercepted, and MPI 5's conversions only keep the code whole.
#if TUTTI_MPI_HAS_FORTRAN
// NOLINTNEXTLINE(misc-redundant-expression): they differ where Fortran has 8-byte integers.
static_assert(sizeof(MPI_Fint) == sizeof(int), "Fortran's arrays of counts are passed on as they are");
#define TUTTI_MPI_HANDLE_KIND(Kind, Type, Stem)                                  \
  struct Kind {                                                                  \
    using Handle = Type;                                                         \
    static Handle from_fortran(int handle) { return PMPI_##Stem##_f2c(handle); } \
    static int to_fortran(Handle handle) { return PMPI_##Stem##_c2f(handle); }   \
  }
#else
#define TUTTI_MPI_HANDLE_KIND(Kind, Type, Stem)                                      \
  struct Kind {                                                                      \
    using Handle = Type;                                                             \
    static Handle from_fortran(int handle) { return PMPI_##Stem##_fromint(handle); } \
    static int to_fortran(Handle handle) { return PMPI_##Stem##_toint(handle); }     \
  }
#endif

TUTTI_MPI_HANDLE_KIND(Communicators, MPI_Comm, Comm);
TUTTI_MPI_HANDLE_KIND(Datatypes, MPI_Datatype, Type);
TUTTI_MPI_HANDLE_KIND(Operators, MPI_Op, Op);
TUTTI_MPI_HANDLE_KIND(Requests, MPI_Request, Request);
TUTTI_MPI_HANDLE_KIND(Hints, MPI_Info, Info);

/// An array of handles in the application's memory, or a pointer to one.
template <class Kind>
class Handles {
 public:
  using Handle = typename Kind::Handle;

  Handles() = default;
  Handles(const Handle* handles) : Handles(handles, Language::c) {}
  Handles(const void* handles, Language language)
      : handles_(const_cast<void*>(handles)), language_(language) {}

  explicit operator bool() const { return handles_ != nullptr; }

  Handle operator[](int index) const {
    if (language_ == Language::c) return static_cast<const Handle*>(handles_)[index];
    return Kind::from_fortran(static_cast<const int*>(handles_)[index]);
  }

  void set(int index, Handle handle) const {
    if (language_ == Language::c) {
      static_cast<Handle*>(handles_)[index] = handle;
    } else {
      static_cast<int*>(handles_)[index] = Kind::to_fortran(handle);
    }
  }

 private:
  void* handles_ = nullptr;
  Language language_ = Language::c;
};

}  // namespace tutti::mpi
