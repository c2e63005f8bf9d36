// What MPI_Init sets up, once: a Tutti communicator of all the job's ranks. Every other one is a subgroup of
// it, and is made without a message.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <tutti/tutti.hpp>
#include <vector>

#include "runtime/bindings/mpi/reason.hpp"

namespace tutti::mpi {

class World {
 public:
  /// Collective on MPI_COMM_WORLD. `sees_requests` says that the hooks for requests get this process's calls.
  /// If Tutti can't start, say for a bad setting, the error is kept for `subgroup` to throw.
  void start(bool sees_requests);
  /// In MPI_Finalize.
  void end();

  [[nodiscard]] int rank() const { return rank_; }
  /// A communicator of this process alone that the application never sees. It returns its errors.
  [[nodiscard]] MPI_Comm self() const { return self_; }

  /// Why all collectives pass through, and why the non-blocking and persistent ones do.
  [[nodiscard]] Reason refusal() const { return refusal_; }
  [[nodiscard]] Reason refusal_of_requests() const { return refusal_of_requests_; }

  [[nodiscard]] static bool has_progress_thread();

  /// Each member's rank in the world; empty if one belongs to another job, which all members then find.
  [[nodiscard]] std::vector<int> members_of(MPI_Comm comm) const;
  /// Whether every link of the job is in shared memory.
  [[nodiscard]] bool shares_memory() const { return is_remote_.empty(); }
  /// How many of these ranks this one reaches by other means than shared memory.
  [[nodiscard]] std::int64_t count_remote(std::span<const int> members) const;

  [[nodiscard]] Communicator subgroup(std::span<const int> members, std::uint64_t name) const;

 private:
  void compare_ranks(bool sees_requests);

  int rank_ = 0;
  int size_ = 1;
  MPI_Comm self_ = MPI_COMM_NULL;
  MPI_Group group_ = MPI_GROUP_NULL;
  Reason refusal_ = nullptr;
  Reason refusal_of_requests_ = nullptr;
  std::vector<bool> is_remote_;
  std::optional<Communicator> all_;
  std::exception_ptr failure_;
};

/// Never destroyed, since the application's own exit handlers may still call MPI.
World& world();

}  // namespace tutti::mpi
