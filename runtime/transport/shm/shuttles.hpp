// Shuttles are slots that travel to and fro between two processes. Whoever has read a message from one keeps
// it, and writes its own next message to that peer into it.
//
// Reading a cache line that another core has written moves the line to the reader. So filling a shuttle
// touches only lines that this core has, whereas filling any other slot first has to take each line away from
// its last reader. Where data flows one way only, the shuttles gather at the receiver, and the sender goes
// back to its `SlotPool`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "runtime/base/spin_lock.hpp"
#include "runtime/transport/shm/arena.hpp"

namespace tutti::runtime {

struct Shuttle {
  static constexpr std::size_t bytes = 32 << 10;

  /// In a line, these bits stand beside the offset. The first makes it too large for any window.
  static constexpr std::uint64_t mark = std::uint64_t{1} << 63;
  static constexpr std::uint64_t in_receivers_arena = std::uint64_t{1} << 62;

  std::byte* data = nullptr;
  std::uint64_t offset_to_post = 0;  ///< With those bits, for a message from this process.

  /// The one that a line from the peer names.
  static Shuttle posted_as(std::uint64_t posted, ArenaView& own_arena, ArenaView& peers_arena);
};

/// Makes a process's shuttles, up to a number that bounds their memory. Thread-safe.
class ShuttleMaker {
 public:
  explicit ShuttleMaker(Arena& arena) : arena_(arena) {}

  /// The smallest number that any group has asked for holds, since a small group does not see all of the
  /// machine.
  void fit_to_machine(std::size_t ranks);
  std::optional<Shuttle> make();

 private:
  Arena& arena_;
  SpinLock lock_;
  std::optional<std::size_t> most_;
  std::size_t made_ = 0;
};

/// Those that this process holds for one neighbor, whichever link they came by. One whose message is never
/// read is lost, which costs only speed. Thread-safe.
class Shuttles {
 public:
  /// For a payload of that length: the one that came last, or else a new one, if one is worth making.
  std::optional<Shuttle> take(std::size_t payload_bytes, ShuttleMaker& maker);
  void keep(Shuttle shuttle);

 private:
  /// A sender that is further ahead of its peer's messages than this uses slots for the rest.
  static constexpr std::size_t most_made = 4;

  SpinLock lock_;
  std::size_t made_ = 0;
  std::size_t count_ = 0;
  std::array<Shuttle, 2 * most_made> held_;  ///< The neighbor makes as many.
};

}  // namespace tutti::runtime
