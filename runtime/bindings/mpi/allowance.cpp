#include "runtime/bindings/mpi/allowance.hpp"

#include <sys/resource.h>

#include <atomic>

#include "runtime/bindings/mpi/errors.hpp"

namespace tutti::mpi {
namespace {

/// This many are granted whatever they ask for, since a large group seldom needs a link to every peer.
constexpr int assured_allowances = 8;

std::atomic<int> allowances_granted{0};
std::atomic<std::int64_t> descriptors_granted{0};

/// The other half is the application's.
rlim_t budget() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 2;
}

}  // namespace

Allowance::~Allowance() {
  if (descriptors_ == 0) return;
  --allowances_granted;
  descriptors_granted -= descriptors_;
}

bool Allowance::request(MPI_Comm comm, std::int64_t remote_peers) {
  if (remote_peers == 0) return true;
  int fits = allowances_granted < assured_allowances ||
             static_cast<rlim_t>(descriptors_granted + remote_peers) <= budget();
  check(PMPI_Allreduce(MPI_IN_PLACE, &fits, 1, MPI_INT, MPI_MIN, comm));
  if (fits == 0) return false;
  ++allowances_granted;
  descriptors_granted += descriptors_ = remote_peers;
  return true;
}

}  // namespace tutti::mpi
