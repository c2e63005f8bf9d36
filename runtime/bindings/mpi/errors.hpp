// How failures reach a communicator's error handler.
#pragma once

#include <mpi.h>

#include <stdexcept>
#include <string>

namespace tutti::mpi {

/// A failure that MPI has an error class for, such as a bad argument.
class MpiError : public std::runtime_error {
 public:
  MpiError(int error_class, const std::string& message)
      : std::runtime_error(message), error_class_(error_class) {}
  [[nodiscard]] int error_class() const { return error_class_; }

 private:
  int error_class_;
};

/// A call of the MPI library failed, and so the library has called an error handler already.
struct LibraryError : MpiError {
  using MpiError::MpiError;
};

/// Throws unless a call of the MPI library succeeded.
inline void check(int code) {
  if (code != MPI_SUCCESS) throw LibraryError(code, "the MPI library refused a call of the interposer");
}

/// Gives the current exception to the error handler of `comm`, and returns its error code.
int raise_current_exception(const char* function, MPI_Comm comm);

}  // namespace tutti::mpi
