// The half of a shared-memory link that sets it up and carries short messages. A message is a flag line in
// the link's ring, which holds its payload or says where that is: in a pocket of the link, in a shuttle, or
// in a slot of the sender's arena.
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
  /// These two point the next line at room for a payload, if there is any. The link must have credit for it.
  std::byte* take_shuttle(engine::Sharing sharing, std::size_t bytes);
  engine::Room take_slot(engine::Sharing sharing, SharedCopies::Chunk chunk);
  /// Copies a chunk of a message into the shuttle or slot that was taken last.
  void fill(std::byte* slot, const std::byte* source, std::size_t bytes, std::uint64_t message_bytes);

  LinkContext context_;
  Neighbors& neighbors_;
  Neighbor* neighbor_ = nullptr;  ///< Null in a link from the rank to itself.
  Ring* out_ = nullptr;
  Ring* in_ = nullptr;
  bool has_lent_memory_ = false;  ///< Some message was announced, for the peer to read where it lies.

 private:
  void use_rings(RingPair& pair, std::size_t out_side, std::size_t in_side);
  void widen_window(std::uint64_t bytes);
  const std::byte* locate(std::uint64_t offset, std::size_t bytes);
  void keep_shuttle();
  void wake_peer();

  SlotFiller filler_;
  Shuttle arrived_shuttle_;  ///< While `shm.reads_shuttle` is set.
  int group_size_;
  std::shared_ptr<SharedCopies> copies_;
  std::optional<Arena::Place> own_rings_;  ///< If this end came first.
  std::uint64_t copied_bytes_ = 0;
  std::uint64_t shuttled_messages_ = 0;
};

}  // namespace tutti::runtime
