#include "runtime/bindings/mpi/library_progress.hpp"

#include <sched.h>

#include <utility>

#include "runtime/bindings/mpi/errors.hpp"
#include "runtime/bindings/mpi/open_requests.hpp"

namespace tutti::mpi {
namespace {

using namespace std::chrono_literals;

/// A pass costs a few hundred nanoseconds, and a turn on the CPU where Open MPI yields when idle.
constexpr auto drive_interval = 100us;
/// Reading the clock takes about 1% of a call this long. Quicker calls share one reading among several.
constexpr auto quick_call = 3us;
constexpr int quick_calls_per_look = 32;

}  // namespace

/// Testing a request that is not complete drives every library, and a generalized one needs no communicator.
void drive_library() {
  MPI_Request request = take_open_request();
  int done = 0;
  check(PMPI_Test(&request, &done, MPI_STATUS_IGNORE));
  give_back_open_request(request);
}

void wait_politely(MPI_Request& request) {
  for (int done = 0;; sched_yield()) {
    check(PMPI_Test(&request, &done, MPI_STATUS_IGNORE));
    if (done != 0) return;
  }
}

void Pacer::look_at_clock() {
  const auto now = std::chrono::steady_clock::now();
  const bool calls_are_quick = now - std::exchange(last_look_, now) < calls_per_look_ * quick_call;
  calls_until_look_ = calls_per_look_ = calls_are_quick ? quick_calls_per_look : 1;
  if (now - last_drive_ < drive_interval) return;
  last_drive_ = now;
  drive_library();
}

}  // namespace tutti::mpi
