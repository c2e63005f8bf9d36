#include "runtime/transport/shm/ring_link.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/settings.hpp"
#include "runtime/control/control.hpp"
#include "runtime/transport/copy_from_peer.hpp"

namespace tutti::runtime {

RingLink::RingLink(const LinkContext& context, int group_size, Neighbors& neighbors,
                   std::shared_ptr<SharedCopies> copies)
    : Link(Transport::shm, context.peer),
      context_(context),
      neighbors_(neighbors),
      filler_(context.settings.streaming_stores),
      group_size_(group_size),
      copies_(std::move(copies)) {
  shm.wake_peer = [](engine::Port& port) { static_cast<RingLink&>(port).wake_peer(); };
  shm.take_slot = [](engine::Port& port, std::size_t bytes, engine::Sharing sharing) {
    auto& link = static_cast<RingLink&>(port);
    std::byte* const shuttle = link.take_shuttle(sharing, bytes);
    return shuttle != nullptr ? engine::Room{shuttle, false} : link.take_slot(sharing, {.bytes = bytes});
  };
  shm.fill = [](engine::Port& port, std::byte* slot, const std::byte* source, std::size_t bytes) {
    static_cast<RingLink&>(port).fill(slot, source, bytes, bytes);
  };
  shm.drain = copy_from_peer;
  shm.locate = [](engine::Port& port, std::uint64_t offset, std::size_t bytes) {
    return static_cast<RingLink&>(port).locate(offset, bytes);
  };
  shm.keep_shuttle = [](engine::Port& port) { static_cast<RingLink&>(port).keep_shuttle(); };
}

RingLink::~RingLink() {
  // A forked child shares the rings, but does not speak for its parent.
  if (out_ == nullptr || context_.control.is_in_forked_child()) return;
  out_->first_sequence = sent;
  // A peer that reads this process's memory must see the flag before that memory changes.
  if (has_lent_memory_) {
    __atomic_store_n(&out_->sender_gone, 1, __ATOMIC_SEQ_CST);
  } else {
    __atomic_store_n(&out_->sender_gone, 1, __ATOMIC_RELEASE);
  }
  if (!own_rings_) return;
  // A link from the rank to itself leaves the second ring unused.
  if (neighbor_ == nullptr) pair_at(own_rings_->data).rings[1].sender_gone = 1;
  neighbors_.give_back(*own_rings_);
}

bool RingLink::connect(Handshake& /*handshake*/) {
  const bool is_to_itself = context_.contact.id == context_.self.id;
  if (!is_to_itself) {
    neighbor_ = neighbors_.find(context_.contact, context_.control);
    if (neighbor_ == nullptr) return false;
    context_.control.note_silent_link(context_.group, context_.contact.id);
  }
  const RingEnd end =
      neighbors_.open_rings(neighbor_, context_.group, lines_for(group_size_), context_.first_sequence);
  own_rings_ = end.owned;
  const std::size_t out_side = end.owned ? 0 : 1;
  use_rings(*end.pair, out_side, is_to_itself ? out_side : 1 - out_side);
  return true;
}

void RingLink::use_rings(RingPair& pair, std::size_t out_side, std::size_t in_side) {
  out_ = &pair.rings[out_side];
  in_ = &pair.rings[in_side];
  start_counting_at(out_->first_sequence);
  // The peer may have closed already, and changed its `first_sequence`; only this end moves `consumed`.
  received = __atomic_load_n(&in_->consumed, __ATOMIC_RELAXED);
  credits = std::min(context_.settings.credits, pair.line_count);
  shm.slot_credits = std::min(credits, engine::slot_count);
  shm.line_mask = pair.line_count - 1;
  shm.out_lines = pair.lines(out_side);
  shm.in_lines = pair.lines(in_side);
  shm.out_pockets = pair.pockets(out_side);
  shm.in_pockets = pair.pockets(in_side);
  shm.pocket_bytes = pocket_bytes_for(pair.line_count);
  shm.consumed = &in_->consumed;
  shm.peer_consumed = &out_->consumed;
  shm.peer_asleep = &out_->receiver_asleep;
  widen_window(0);
}

void RingLink::widen_window(std::uint64_t bytes) {
  const std::span<std::byte> window =
      (neighbor_ != nullptr ? neighbor_->arena : neighbors_.own_arena()).reach(bytes);
  shm.window = window.data();
  shm.window_bytes = window.size();
}

const std::byte* RingLink::locate(std::uint64_t offset, std::size_t bytes) {
  if ((offset & Shuttle::mark) == 0) {
    widen_window(offset + bytes);
    return shm.window + offset;
  }
  arrived_shuttle_ = Shuttle::posted_as(offset, neighbors_.own_arena(), neighbor_->arena);
  shm.reads_shuttle = true;
  return arrived_shuttle_.data;
}

void RingLink::keep_shuttle() {
  shm.reads_shuttle = false;
  neighbor_->shuttles.keep(arrived_shuttle_);
}

void RingLink::fill(std::byte* slot, const std::byte* source, std::size_t bytes,
                    std::uint64_t message_bytes) {
  if ((shm.offset_to_post & Shuttle::mark) != 0) {
    std::memcpy(slot, source, bytes);
  } else {
    filler_.fill(slot, source, bytes, message_bytes);
  }
}

std::byte* RingLink::take_shuttle(engine::Sharing sharing, std::size_t bytes) {
  if (sharing.sends > 1 || neighbor_ == nullptr) return nullptr;
  const std::optional<Shuttle> shuttle = neighbor_->shuttles.take(bytes, neighbors_.shuttle_maker());
  if (!shuttle) return nullptr;
  shm.offset_to_post = shuttle->offset_to_post;
  copied_bytes_ += bytes;
  ++shuttled_messages_;
  return shuttle->data;
}

engine::Room RingLink::take_slot(engine::Sharing sharing, SharedCopies::Chunk chunk) {
  const SlotPool::Reader reader{shm.peer_consumed, sent + 1};
  const SharedCopies::Found found =
      sharing.sends > 1 ? copies_->slot_for(sharing, chunk, reader)
                        : SharedCopies::Found{neighbors_.slots().take(chunk.bytes, reader, 0).place};
  if (!found.place) return {};
  shm.offset_to_post = found.place->offset;
  if (!found.is_filled) copied_bytes_ += chunk.bytes;
  return {found.place->data, found.is_filled};
}

std::optional<std::uint64_t> RingLink::next_stamp() {
  const std::uint64_t stamp =
      __atomic_load_n(&shm.in_lines[received & shm.line_mask].stamp, __ATOMIC_ACQUIRE);
  if (((stamp ^ received) & engine::sequence_mask) != 0) return std::nullopt;
  return stamp & ~engine::sequence_mask;
}

void RingLink::arm(Wakeups& wakeups, bool sending) {
  __atomic_fetch_or(&in_->receiver_asleep, sending ? engine::wake_for_credit : engine::wake_for_data,
                    __ATOMIC_SEQ_CST);
  wakeups.doorbell = true;
}

void RingLink::disarm() {
  if (__atomic_load_n(&in_->receiver_asleep, __ATOMIC_RELAXED) != 0)
    __atomic_store_n(&in_->receiver_asleep, 0, __ATOMIC_RELAXED);
}

void RingLink::wake_peer() {
  __atomic_store_n(&out_->receiver_asleep, 0, __ATOMIC_RELAXED);
  if (neighbor_ != nullptr) neighbor_->doorbell.ring();
}

void RingLink::add_traffic(Traffic& traffic) const {
  Link::add_traffic(traffic);
  traffic.shared_memory_bytes += copied_bytes_;
  traffic.shuttled_messages += shuttled_messages_;
}

}  // namespace tutti::runtime
