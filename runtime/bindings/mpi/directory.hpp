// The quick way from a communicator's handle to its proxy.
#pragma once

#include <atomic>
#include <span>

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
  void add(MPI_Comm comm, Proxy* proxy) { replace(comm, MPI_Comm{}, comm, proxy); }
  void remove(MPI_Comm comm) { replace(comm, comm, MPI_Comm{}, nullptr); }

 private:
  static constexpr int bits = 12;
  static constexpr std::size_t window = 8;

  struct Slot {
    std::atomic<MPI_Comm> comm{};
    Proxy* proxy = nullptr;
  };

  void replace(MPI_Comm comm, MPI_Comm before, MPI_Comm after, Proxy* proxy) {
    for (Slot& slot : std::span{slots_}.subspan(hash_of<bits>(comm), window)) {
      if (slot.comm.load(std::memory_order_relaxed) != before) continue;
      slot.proxy = proxy;
      slot.comm.store(after, std::memory_order_release);
      return;
    }
  }

  std::array<Slot, (1U << bits) + window> slots_{};
};

inline constinit Directory directory;

}  // namespace tutti::mpi
