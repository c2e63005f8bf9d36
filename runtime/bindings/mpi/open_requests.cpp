#include "runtime/bindings/mpi/open_requests.hpp"

#include <array>
#include <mutex>
#include <optional>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// The mutex is never held during a call of the MPI library.
class Spares {
 public:
  std::optional<MPI_Request> take() {
    const std::lock_guard lock(mutex_);
    return count_ == 0 ? std::nullopt : std::optional{requests_[--count_]};
  }

  /// False if there is no room for it.
  bool keep(MPI_Request request) {
    const std::lock_guard lock(mutex_);
    if (count_ == requests_.size()) return false;
    requests_[count_++] = request;
    return true;
  }

 private:
  std::mutex mutex_;
  std::array<MPI_Request, 64> requests_{};
  std::size_t count_ = 0;
};

constinit Spares spares;

/// What the library reports for a null request. Copying it is quicker than the calls that set its fields.
MPI_Status make_empty_status() {
  MPI_Status status{};
  MPI_Request nothing = MPI_REQUEST_NULL;
  check(PMPI_Wait(&nothing, &status));
  status.MPI_ERROR = MPI_SUCCESS;
  return status;
}

MPI_Request make_request() {
  static MPI_Status empty_status = make_empty_status();
  const auto query = [](void* empty, MPI_Status* status) {
    *status = *static_cast<const MPI_Status*>(empty);
    return int{MPI_SUCCESS};
  };
  const auto release = [](void*) { return int{MPI_SUCCESS}; };
  const auto cancel = [](void*, int) { return int{MPI_SUCCESS}; };
  MPI_Request request = MPI_REQUEST_NULL;
  check(PMPI_Grequest_start(query, release, cancel, &empty_status, &request));
  return request;
}

void free_request(MPI_Request request) {
  PMPI_Grequest_complete(request);
  PMPI_Request_free(&request);
}

}  // namespace

MPI_Request take_open_request() {
  const std::optional<MPI_Request> spare = spares.take();
  return spare ? *spare : make_request();
}

void give_back_open_request(MPI_Request request) {
  if (!spares.keep(request)) free_request(request);
}

void free_open_requests() {
  while (const std::optional<MPI_Request> spare = spares.take()) free_request(*spare);
}

}  // namespace tutti::mpi
