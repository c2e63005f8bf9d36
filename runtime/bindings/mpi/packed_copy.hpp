// Memory for the packed copy of a buffer. It comes from Tutti's allocator, so that the ranks of this host
// read it in place and an RDMA device keeps it registered.
#pragma once

#include <cstddef>

namespace tutti::mpi {

/// Fresh pages and their registration cost more than a short call does. So the process keeps a few short
/// copies for the next calls, whichever buffer, communicator or thread those use.
class PackedCopy {
 public:
  PackedCopy() = default;
  ~PackedCopy() { release(); }
  PackedCopy(const PackedCopy&) = delete;
  PackedCopy& operator=(const PackedCopy&) = delete;

  /// At least that many bytes, until the next call of either function.
  void* reserve(std::size_t bytes);
  void release() noexcept;

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// In MPI_Finalize.
void free_spare_copies();

}  // namespace tutti::mpi
