// The slots in which a process leaves the payloads that fit neither a flag's line nor a pocket. All its links
// share them, so their memory follows the data in flight, and not the number of links.
//
// Slots are cut one after the other from blocks, and the blocks are used in rotation. The rotation is longer
// than the data in flight needs: overwriting a cache line that its last reader still holds takes two to three
// times as long as overwriting one that has left that reader's core.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

#include "runtime/base/spin_lock.hpp"
#include "runtime/transport/shm/arena.hpp"

namespace tutti::runtime {

/// Thread-safe. It never waits for a reader: if no block is free, it makes another.
class SlotPool {
 public:
  /// A message that points at a slot. It is done with the slot once its link's count has reached `done_at`.
  struct Reader {
    const std::uint32_t* consumed;
    std::uint32_t done_at;
  };

  /// It is free again once the readers of all its slots have come and are done.
  struct Block {
    Arena::Place place;
    std::uint32_t readers_to_come = 0;
    std::vector<Reader> readers;
  };

  struct Slot {
    Arena::Place place;
    Block* block;
    std::uint32_t readers_to_come;
  };

  SlotPool(Arena& arena, std::size_t longest_slot_bytes);

  /// Sets the length of the rotation. On a crowded machine ranks share their cores' caches, so it is short.
  /// The shortest that any group has asked for holds, since a small group does not see all of the machine.
  void fit_to_machine(std::size_t ranks, bool is_crowded);

  /// A slot for `bytes`. It is free again once `first` and `readers_to_come` more are done with it.
  Slot take(std::size_t bytes, Reader first, std::uint32_t readers_to_come);
  /// Adds one of the readers to come. True for the last, after which the slot is the pool's again.
  bool add_reader(Slot& slot, Reader reader);
  /// No more readers will come.
  void expect_no_more(Slot& slot);

 private:
  void open_next_block();
  bool reuse_oldest_block();
  void add_block();

  Arena& arena_;
  std::size_t block_bytes_;
  std::size_t wanted_blocks_;  ///< In the rotation.
  bool is_fitted_ = false;
  std::size_t blocks_opened_ = 0;
  SpinLock lock_;
  std::size_t bytes_left_ = 0;  ///< In the last block of the rotation, which slots are being cut from.
  std::list<Block> rotation_;   ///< The oldest first.
  std::list<Block> resting_;    ///< Free, and left over from a time with more data in flight.
};

}  // namespace tutti::runtime
