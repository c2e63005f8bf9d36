// What a shared-memory link is made of: a ring of flag lines for each direction. Both lie in the arena of the
// end that came first, the owner, which takes them back once both ends have closed.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <tutti/port/state.hpp>

#include "runtime/transport/shm/arena.hpp"

namespace tutti::runtime {

/// The state of one direction. Different ends write its two halves at different rates, so they lie apart.
struct Ring {
  alignas(128) std::uint32_t consumed;
  std::uint32_t refused_reads;  ///< The kinds of read that the receiver could not make, as bits.
  std::uint32_t wants_to_read;  ///< The receiver's `CopyMeter::wants_to_read`; at first, every length.
  alignas(128) std::uint32_t receiver_asleep;
  std::uint32_t sender_gone;
  /// The number of the link's first message. A sender that goes leaves the number after its last here, and
  /// the next link starts from that, so that every line looks one lap old without being cleared.
  std::uint32_t first_sequence;
};

/// The length of each pocket of a ring with so many lines. The links of the largest groups have none.
constexpr std::size_t pocket_bytes_for(std::uint32_t line_count) {
  return line_count > engine::slot_count ? std::min<std::size_t>(std::size_t{16} * line_count, 512) : 0;
}

/// Its lines follow it, and then its pockets.
struct RingPair {
  std::uint64_t group;
  std::uint64_t earlier_offer;  ///< What `Neighbor::offers` held before this pair was offered.
  std::uint32_t line_count;     ///< In each ring.
  std::array<Ring, 2> rings;    ///< The owner sends on the first.

  engine::Line* lines(std::size_t side) {
    return reinterpret_cast<engine::Line*>(this + 1) + side * line_count;
  }
  std::byte* pockets(std::size_t side) {
    return reinterpret_cast<std::byte*>(lines(2)) + side * engine::slot_count * pocket_bytes_for(line_count);
  }
};

/// Of a ring pair and all that follows it.
constexpr std::size_t pair_bytes_for(std::uint32_t line_count) {
  return sizeof(RingPair) +
         2 * (sizeof(engine::Line) * line_count + engine::slot_count * pocket_bytes_for(line_count));
}

/// A sender can be this many short messages ahead. A larger group may have more links, so each gets less.
std::uint32_t lines_for(int group_size);

/// Not thread-safe.
class RingStore {
 public:
  explicit RingStore(Arena& arena) : arena_(arena) {}

  /// A pair that is ready for a new link. One that was never used starts counting at `first_sequence`.
  Arena::Place take(std::uint32_t line_count, std::uint32_t first_sequence);
  /// The owner has closed it.
  void give_back(Arena::Place pair);
  void give_back_unused(Arena::Place pair);

 private:
  Arena& arena_;
  std::map<std::uint32_t, std::deque<Arena::Place>> closed_;  ///< By their count of lines.
};

/// One end of a link.
struct RingEnd {
  RingPair* pair;
  std::optional<Arena::Place> owned;  ///< Where the pair lies, if this end is its owner.
};

/// Asks at once for the lines that opening a link would miss one after the other.
inline void prefetch(const RingPair& pair) {
  for (std::size_t at = 0; at < sizeof pair; at += sizeof(engine::Line))
    __builtin_prefetch(reinterpret_cast<const std::byte*>(&pair) + at);
}

inline RingPair& pair_at(std::byte* data) { return *reinterpret_cast<RingPair*>(data); }

}  // namespace tutti::runtime
