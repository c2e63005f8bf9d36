// The registered memory of one verbs link: the ring that its peer writes to, and the staging that it sends
// from.
//
// A link starts with one small block, which any message can pass through piece by piece. Larger rings replace
// those in it as programs need them, while the process's budget lasts.
#pragma once

#include <tutti/port/verbs.hpp>

#include "runtime/transport/verbs/device.hpp"

namespace tutti::runtime {

/// Where a peer may write.
struct RemoteMemory {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint32_t key = 0;
};

/// A ring has room for this many of its longest records. One may be in flight and one consumed, while a third
/// can't go before the end. It also makes sure that a sender never waits for credits that are not yet due:
/// those are for less than a quarter of the ring, which leaves room for any record and its gap.
inline constexpr std::uint64_t records_per_ring = 3;

class Rings {
 public:
  /// The block starts with `notes_bytes` for the link's own use. Throws if it can't be registered.
  Rings(Device& device, std::size_t notes_bytes, engine::verbs::State& link);

  [[nodiscard]] const std::byte* notes() const { return block_.memory.data(); }
  [[nodiscard]] RemoteMemory notes_for_peer() const;
  /// The ring that the peer is to use from now on.
  [[nodiscard]] RemoteMemory ring_for_peer() const;

  /// Makes a larger ring if that is worth while, and says whether it did. The peer must then be offered it.
  bool grow_ring(std::uint64_t wanted, std::size_t links);
  /// The same for staging, which is this end's own affair.
  bool grow_staging(std::uint64_t wanted, std::size_t links);
  /// Whether the peer has yet to start on the ring that was last made. Until then there is no other.
  [[nodiscard]] bool awaits_peer() const { return next_ring_.region != nullptr; }

  /// The peer has gone on to the new ring with piece number `piece`. False if there is no new ring.
  bool switch_ring(std::uint32_t piece);
  /// Where the peer has put its next record. Empty if no record can be that long.
  std::optional<engine::verbs::Arrival> place_record(std::uint32_t payload_bytes);

  /// Frees replaced memory that nothing uses any more.
  void free_replaced(const engine::Port& port);

 private:
  [[nodiscard]] PinnedBuffer larger(std::uint64_t present, std::uint64_t wanted, std::size_t links,
                                    Access access) const;

  Device& device_;
  engine::verbs::State& link_;
  std::size_t notes_bytes_;
  PinnedBuffer block_;

  std::byte* ring_data_ = nullptr;
  engine::verbs::Ring ring_{};
  PinnedBuffer grown_ring_;
  PinnedBuffer next_ring_;
  PinnedBuffer grown_staging_;

  /// Each with the piece or the work request that was its last.
  std::vector<std::pair<PinnedBuffer, std::uint32_t>> replaced_rings_;
  std::vector<std::pair<PinnedBuffer, std::uint32_t>> replaced_staging_;
};

}  // namespace tutti::runtime
