// What the interposer keeps for an MPI communicator that has made a collective.
#pragma once

#include <memory>
#include <tutti/tutti.hpp>
#include <vector>

#include "runtime/bindings/mpi/directory.hpp"
#include "runtime/bindings/mpi/first_sends.hpp"
#include "runtime/bindings/mpi/library_progress.hpp"
#include "runtime/bindings/mpi/plain_rows.hpp"
#include "runtime/bindings/mpi/translation.hpp"

namespace tutti::mpi {

/// Each member's rank in the world. The copies of a communicator share it.
using Members = std::shared_ptr<const std::vector<int>>;

/// Like the collectives of its MPI communicator, it is for one thread at a time.
struct Proxy {
  Communicator communicator;
  std::uint64_t name = 0;
  Members members;
  Pacer pacer = {};
  std::unique_ptr<FirstSends> first_sends = {};  ///< Null if all ranks share memory.
  std::uint64_t persistent_calls = 0;            ///< Made so far.
  PlainRows plain_rows = {};
  std::unique_ptr<Translation> blocking_call = {};  ///< Null until a call is not plain.
};

/// The proxies in use.
inline constinit Directory<MPI_Comm, Proxy, 12> directory;

}  // namespace tutti::mpi
