// Lets the sends of the same bytes in one step point at one copy. Whichever send comes to a chunk first
// copies it into a slot, and the others find it there.
#pragma once

#include <cstdint>
#include <optional>
#include <tutti/port/state.hpp>
#include <vector>

#include "runtime/transport/shm/slot_pool.hpp"

namespace tutti::runtime {

/// A group's shared-memory links have one in common.
class SharedCopies {
 public:
  struct Chunk {
    std::uint64_t number = 0;  ///< Within its message. A short message is one chunk.
    std::size_t bytes = 0;
    bool is_last = true;  ///< Of those that need a slot.
  };

  struct Found {
    std::optional<Arena::Place> place;  ///< Nothing while this send must let the slowest catch up.
    bool is_filled = false;
  };

  SharedCopies(SlotPool& pool, std::size_t chunk_bytes);
  ~SharedCopies();
  SharedCopies(const SharedCopies&) = delete;
  SharedCopies& operator=(const SharedCopies&) = delete;

  /// Each of the sends that share a copy must ask for each chunk, in order, until it has got it.
  Found slot_for(engine::Sharing sharing, Chunk chunk, SlotPool::Reader reader);

 private:
  /// The chunks that some sends have taken and others have not: from `oldest` up to `end`.
  struct Copy {
    std::vector<SlotPool::Slot> slots;  ///< By the chunk's number, modulo `most_ahead_`.
    std::uint64_t oldest = 0;
    std::uint64_t end = 0;
    std::uint32_t finished_sends = 0;
    std::optional<Clock::time_point> held_up_since;
    bool leaves_slowest_behind = false;
  };

  bool make_room(Copy& copy);

  SlotPool& pool_;
  std::uint64_t most_ahead_;  ///< In chunks.
  std::vector<Copy> copies_;
};

}  // namespace tutti::runtime
