// Keeps the MPI library's own traffic moving. Its sends, receives and one-sided targets advance only inside
// its calls, and a program may count on a collective to be such a call.
#pragma once

#include <mpi.h>

#include <chrono>

namespace tutti::mpi {

/// One pass through the library's progress engine.
void drive_library();

/// MPI_Wait for a request of the interposer's own. MPICH's never yields, which costs a time slice for each
/// message when ranks outnumber cores.
void wait_politely(MPI_Request& request);

/// Drives the library from the calls of a rank that never has to wait, at a cost that quick calls can bear.
class Pacer {
 public:
  void on_call() {
    if (--calls_until_look_ == 0) [[unlikely]]
      look_at_clock();
  }

 private:
  void look_at_clock();

  int calls_until_look_ = 2;  ///< The making of a communicator has driven the library for its first call.
  int calls_per_look_ = 1;
  std::chrono::steady_clock::time_point last_look_;
  std::chrono::steady_clock::time_point last_drive_;
};

}  // namespace tutti::mpi
