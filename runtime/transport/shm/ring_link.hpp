// The half of a shared-memory link that sets it up and carries short messages. A message is a flag line in
// the link's ring, which holds its payload or says where that is: in a pocket of the link, or in a slot of
// the sender's arena.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "runtime/transport/link.hpp"
#include "runtime/transport/shm/neighbors.hpp"
#include "runtime/transport/shm/shared_copies.hpp"
#include "runtime/transport/shm/slot_filler.hpp"

namespace tutti::runtime {

class RingLink : public Link {
 public:
  RingLink(const LinkContext& context, int group_size, Neighbors& neighbors,
           std::shared_ptr<SharedCopies> copies);
  ~RingLink() override;

  bool connect(Handshake& handshake) override;
  std::optional<std::uint64_t> next_stamp() override;
  void arm(Wakeups& wakeups, bool sending) override;
  void disarm() override;
  void add_traffic(Traffic& traffic) const override;

 protected:
  /// Points the next line at a slot for the chunk. The link must have credit for it.
  engine::Room take_slot(engine::Sharing sharing, SharedCopies::Chunk chunk);

  LinkContext context_;
  Neighbors& neighbors_;
  Neighbor* neighbor_ = nullptr;  ///< Null in a link from the rank to itself.
  Ring* out_ = nullptr;
  Ring* in_ = nullptr;
  SlotFiller filler_;
  bool has_lent_memory_ = false;  ///< Some message was announced, for the peer to read where it lies.

 private:
  void use_rings(RingPair& pair, std::size_t out_side, std::size_t in_side);
  void widen_window(std::uint64_t bytes);
  void wake_peer();

  int group_size_;
  std::shared_ptr<SharedCopies> copies_;
  std::optional<Arena::Place> own_rings_;  ///< If this end came first.
  std::uint64_t copied_bytes_ = 0;
};

}  // namespace tutti::runtime
