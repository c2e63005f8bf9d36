// The slots in which a process leaves the payloads that don't fit a flag's line. All its links share them, so
// their memory follows the data in flight, and not the number of links.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "runtime/transport/shm/arena.hpp"

namespace tutti::runtime {

/// Thread-safe. It never waits for a reader: if no slot is free, it makes another.
class SlotPool {
 public:
  /// A message that points at a slot. It is done with the slot once its link's count has reached `done_at`.
  struct Reader {
    const std::uint32_t* consumed;
    std::uint32_t done_at;
  };

  struct Slot {
    Arena::Place place;
    std::uint32_t readers_to_come = 0;
    std::vector<Reader> readers;
  };

  explicit SlotPool(Arena& arena) : arena_(arena) {}

  /// A slot for `bytes`. It is free again once `first` and `readers_to_come` more are done with it.
  Slot& take(std::size_t bytes, Reader first, std::uint32_t readers_to_come);
  /// Adds one of the readers to come. True for the last, after which the slot is the pool's again.
  bool add_reader(Slot& slot, Reader reader);
  /// No more readers will come.
  void expect_no_more(Slot& slot);

 private:
  /// It is held for a few instructions, and taken for each message, which a mutex would slow down.
  class SpinLock {
   public:
    void lock();
    void unlock() { held_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> held_{false};
  };

  /// The slots of one length, which is a power of two.
  struct Shelf {
    std::vector<Slot*> free;
    std::vector<Slot*> lent;  ///< The oldest first.
  };

  void restock(Shelf& shelf, std::size_t slot_bytes);

  Arena& arena_;
  SpinLock lock_;
  std::array<Shelf, 32> shelves_;  ///< By the logarithm of the length.
  std::deque<Slot> slots_;
};

}  // namespace tutti::runtime
