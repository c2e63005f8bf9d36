// Finds the proxy of an MPI communicator. A proxy is made by the communicator's first collective, and
// ends when the communicator is freed.
#pragma once

#include <atomic>

#include "runtime/bindings/mpi/proxy.hpp"

namespace tutti::mpi {

/// The proxies in use, readable without a lock. A slot changes only when its own communicator starts or is
/// freed, and MPI allows neither during one of its collectives; so a reader that sees its handle may trust
/// it.
class Directory {
 public:
  [[nodiscard]] Proxy* find(MPI_Comm comm) const {
    const Slot* slot = &slots_[hash_of<bits>(comm)];
    for (const Slot* last = slot + window - 1; slot->comm.load(std::memory_order_acquire) != comm; ++slot)
        [[unlikely]] {
      if (slot == last) return nullptr;
    }
    return slot->proxy;
  }

  /// Writers must exclude each other. A proxy that finds no slot is left out.
  void add(MPI_Comm comm, Proxy* proxy);
  void remove(MPI_Comm comm);

 private:
  static constexpr int bits = 12;
  static constexpr std::size_t window = 8;

  struct Slot {
    std::atomic<MPI_Comm> comm{};
    Proxy* proxy = nullptr;
  };

  void replace(MPI_Comm comm, MPI_Comm before, MPI_Comm after, Proxy* proxy);

  std::array<Slot, (1U << bits) + window> slots_{};
};

inline constinit Directory directory;

struct Lookup {
  Proxy* proxy = nullptr;
  Reason refusal = nullptr;  ///< If there is no proxy.
};

/// Collective the first time. If that fails, it throws the same ever after.
Lookup look_up(MPI_Comm comm);

/// MPI_Comm_free.
int free_communicator(MPI_Comm* comm);

/// Ends all proxies. Calls nothing in the MPI library, which may have been finalized.
void end_proxies();

}  // namespace tutti::mpi
