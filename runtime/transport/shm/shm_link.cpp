// Long messages over shared memory. One goes through shuttles and slots chunk by chunk, or its sender
// announces where it lies and the receiver reads it there: straight from the sender's heap, or else through
// the kernel.
#include "runtime/transport/shm/shm_link.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "runtime/base/settings.hpp"
#include "runtime/transport/shm/copy_meter.hpp"
#include "runtime/transport/shm/ring_link.hpp"

namespace tutti::runtime {
namespace {

namespace ring = engine::shm;

/// One read stays below the kernel's limit, and short enough for other links to be served.
constexpr std::size_t longest_read = std::size_t{16} << 20;
/// What is reduced from a peer's heap at a time, so that the operations which follow find it in the cache.
constexpr std::size_t heap_slice_bytes = 64 << 10;
/// In a group of two, no other peer's operand follows.
constexpr std::size_t heap_slice_bytes_of_two = 1 << 20;
/// Of the chunks that could have been read in place, one in so many is timed.
constexpr std::uint32_t timing_interval = 8;
/// The `CopyMeter` counts a chunk's time twice, once for each end. Filling a shuttle takes about half as long
/// as reading it, so its time is scaled by this.
constexpr double weight_of_shuttle = 0.75;

/// The payload of an announcement.
struct Whereabouts {
  /// These are also the bits of `Ring::refused_reads`.
  enum Read : std::uint32_t { through_kernel = 1, from_heap = 2 };

  Read read;
  std::uint64_t heap_offset;
  const std::byte* address;
};

class ShmLink final : public RingLink {
 public:
  ShmLink(const LinkContext& context, int group_size, bool is_crowded, Neighbors& neighbors,
          std::shared_ptr<SharedCopies> copies)
      : RingLink(context, group_size, neighbors, std::move(copies)),
        is_crowded_(is_crowded),
        heap_slice_bytes_(group_size == 2 ? heap_slice_bytes_of_two : heap_slice_bytes) {}

  bool push(OutgoingMessage& message) override {
    if (announced_) return await_read(message);
    if (message.moved() == 0) {
      // All the sends of one source make the same choice here, so those that share a copy all come for it.
      const std::optional<std::uint64_t> heap_offset = offset_in_heap(message);
      sharing_ = heap_offset ? engine::Sharing{} : message.bound().sharing;
      if (heap_offset && accepts(Whereabouts::from_heap))
        return announce(message, {Whereabouts::from_heap, *heap_offset, nullptr});
      if (sharing_.sends <= 1 && kernel_reads_better(message))
        return announce(message, {Whereabouts::through_kernel, 0, message.source_at(0).data()});
    }
    return push_chunk(message);
  }

  bool pull(IncomingMessage& message) override {
    if (const std::byte* chunk = ring::arrival(*this, message.stamp(), next_chunk(message))) {
      const std::size_t length = shm.reads_shuttle ? next_chunk_in_shuttle(message) : next_chunk(message);
      if (!message.can_take(length)) return false;
      const bool timed = kernel_could_read(message) && ++chunks_seen_ % timing_interval == 0;
      const Clock::time_point start = timed ? Clock::now() : Clock::time_point{};
      message.take(chunk, length);
      if (timed) add_time(start, length, shm.reads_shuttle ? weight_of_shuttle : 1);
      ring::release(*this);
      report_cost(message, CopyMeter::Way::chunks);
      return true;
    }
    if (const std::byte* note =
            ring::arrival(*this, message.stamp() | engine::announcement, sizeof(Whereabouts))) {
      Whereabouts where{};
      std::memcpy(&where, note, sizeof where);
      return where.read == Whereabouts::from_heap ? read_from_heap(message, where)
                                                  : read_through_kernel(message, where);
    }
    expect(message);
    return false;
  }

  /// A peer that frees its group sends no word of it, and may long have forgotten the group when it is asked.
  void inspect() override {
    if (__atomic_load_n(&in_->sender_gone, __ATOMIC_ACQUIRE) == 0 || next_stamp()) return;
    if (announced_ && __atomic_load_n(shm.peer_consumed, __ATOMIC_ACQUIRE) == sent) return;
    fail(Cause::peer, "the peer has left the group");
  }

 private:
  /// Shorter messages go in shorter chunks, so that the receiver starts sooner.
  [[nodiscard]] std::size_t chunk_for(const Message& message) const {
    const std::size_t longest = context_.settings.chunk_bytes;
    return message.bytes() <= 256 << 10 ? std::min<std::size_t>(longest, 16 << 10) : longest;
  }

  [[nodiscard]] std::size_t next_chunk(const Message& message) const {
    return std::min<std::uint64_t>(chunk_for(message), message.bytes() - message.moved());
  }

  /// Shuttles carry exchanges, in which neither end waits idly for the first chunk.
  [[nodiscard]] std::size_t next_chunk_in_shuttle(const Message& message) const {
    return std::min<std::uint64_t>(
        {context_.settings.chunk_bytes, Shuttle::bytes, message.bytes() - message.moved()});
  }

  /// Where the next chunk goes, and its length there.
  std::pair<engine::Room, std::size_t> take_room(const OutgoingMessage& message) {
    const std::uint64_t at = message.moved();
    const std::size_t length = next_chunk(message);
    if (!ring::has_credit(*this, length)) return {};
    if (ring::fits_line(length)) return {{ring::next_line(*this).payload, false}, length};
    if (std::byte* shuttle = take_shuttle(sharing_, next_chunk_in_shuttle(message)))
      return {{shuttle, false}, next_chunk_in_shuttle(message)};
    const bool is_last = ring::fits_line(message.bytes() - at - length);
    return {take_slot(sharing_, {at / chunk_for(message), length, is_last}), length};
  }

  bool push_chunk(OutgoingMessage& message) {
    const std::uint64_t at = message.moved();
    const auto [room, length] = take_room(message);
    if (room.payload == nullptr) return false;
    if (!room.is_filled) {
      const std::span<const std::byte> run = message.source_at(at);
      if (length >= ring::least_filled_bytes && run.size() >= length) {
        fill(room.payload, run.data(), length, message.bytes());
      } else {
        message.gather(at, room.payload, length);
      }
    }
    ring::post(*this, message.stamp(), length);
    message.sent_up_to(at + length);
    return true;
  }

  [[nodiscard]] bool accepts(Whereabouts::Read read) const {
    return neighbor_ != nullptr && (__atomic_load_n(&out_->refused_reads, __ATOMIC_RELAXED) & read) == 0;
  }

  /// Nothing for a source that the step overwrites: two ranks would each wait for the other to read first.
  [[nodiscard]] std::optional<std::uint64_t> offset_in_heap(const OutgoingMessage& message) const {
    if (message.bytes() < SharedHeap::least_read_bytes || message.planned().has_dependents)
      return std::nullopt;
    const std::span<const std::byte> source = message.source_at(0);
    return source.size() == message.bytes() ? neighbors_.own_heap().offset_of(source.data()) : std::nullopt;
  }

  [[nodiscard]] bool kernel_could_read(const Message& message) const {
    const std::uint64_t least = context_.settings.single_copy_bytes;
    return least != 0 && message.bytes() >= least && !message.wants_chunks() && neighbor_ != nullptr;
  }

  /// One copy can win when this rank has copying of its own to do. An idle sender had better share the work.
  [[nodiscard]] bool kernel_reads_better(const OutgoingMessage& message) const {
    if (!kernel_could_read(message) || !message.sender_is_busy()) return false;
    // On a crowded machine, each refill of the link's slots costs a context switch, which the meter can't
    // see.
    if (is_crowded_ && message.bytes() > std::uint64_t{shm.slot_credits} * context_.settings.chunk_bytes)
      return accepts(Whereabouts::through_kernel);
    // Both directions take the same way, or one rank would do most of the copying.
    const std::uint32_t wanted =
        meter_.wants_to_read() | __atomic_load_n(&out_->wants_to_read, __ATOMIC_RELAXED);
    return (wanted & CopyMeter::bit_for(message.bytes())) != 0 && accepts(Whereabouts::through_kernel);
  }

  void add_time(Clock::time_point start, std::size_t bytes, double weight = 1) {
    timed_ += weight * static_cast<double>((Clock::now() - start).count());
    timed_bytes_ += bytes;
  }

  /// At the end of a message that was timed, tells the sender which way to take next.
  void report_cost(const Message& message, CopyMeter::Way way) {
    if (timed_bytes_ == 0 || message.moved() != message.bytes()) return;
    const double ticks = std::exchange(timed_, 0);
    meter_.record(message.bytes(), way, ticks / static_cast<double>(std::exchange(timed_bytes_, 0)));
    __atomic_store_n(&in_->wants_to_read, meter_.wants_to_read(), __ATOMIC_RELAXED);
  }

  bool announce(const OutgoingMessage& message, Whereabouts where) {
    if (!ring::has_credit(*this, sizeof where)) return false;
    std::memcpy(ring::next_line(*this).payload, &where, sizeof where);
    ring::post(*this, message.stamp() | engine::announcement, sizeof where);
    announced_ = where.read;
    has_lent_memory_ = true;
    return true;
  }

  /// If the receiver has refused, the message starts again in another way.
  bool await_read(OutgoingMessage& message) {
    acknowledged = __atomic_load_n(shm.peer_consumed, __ATOMIC_ACQUIRE);
    if (acknowledged != sent) return false;
    if (accepts(std::exchange(announced_, std::nullopt).value_or(Whereabouts::from_heap)))
      message.sent_up_to(message.bytes());
    return true;
  }

  bool refuse(Whereabouts::Read read) {
    __atomic_fetch_or(&in_->refused_reads, read, __ATOMIC_RELAXED);
    ring::release(*this);
    return true;
  }

  void release_if_read(const Message& message) {
    if (message.moved() != message.bytes()) return;
    // A sender whose call has failed may have reused its buffer under us.
    if (__atomic_fetch_or(&in_->sender_gone, 0, __ATOMIC_SEQ_CST) != 0)
      fail(Cause::peer, "the peer gave up the call");
    ring::release(*this);
  }

  bool read_from_heap(IncomingMessage& message, const Whereabouts& where) {
    const std::byte* source = nullptr;
    try {
      source = neighbor_->heap.at(where.heap_offset, message.bytes());
    } catch (const Error&) {
      // This process has no addresses left for so wide a window.
      return refuse(where.read);
    }
    const std::uint64_t at = message.moved();
    const bool only_stores = !message.landing_at(at).empty();
    const std::size_t length =
        std::min<std::uint64_t>(only_stores ? longest_read : heap_slice_bytes_, message.bytes() - at);
    if (!message.can_take(length)) return false;
    // Two ranks that reduce each other's buffers both read both. If they went through them side by side, they
    // would fight over each cache line.
    if (!only_stores && context_.self.id < context_.contact.id) {
      message.take_from_the_middle(source + at, length);
    } else {
      message.take(source + at, length);
    }
    release_if_read(message);
    return true;
  }

  bool read_through_kernel(IncomingMessage& message, const Whereabouts& where) {
    std::span<std::byte> target = message.landing_at(message.moved());
    const bool direct = !target.empty();
    if (direct) {
      target = target.first(std::min(target.size(), longest_read));
    } else {
      if (!message.can_take(next_chunk(message))) return false;
      stopover_.resize(next_chunk(message));
      target = stopover_;
    }
    const iovec local{target.data(), target.size()};
    const iovec remote{const_cast<std::byte*>(where.address) + message.moved(), target.size()};
    const Clock::time_point start = Clock::now();
    if (neighbor_->process == 0 ||
        process_vm_readv(neighbor_->process, &local, 1, &remote, 1, 0) != std::ssize(target)) {
      if (message.moved() != 0) fail(Cause::peer, "its memory could not be read to the end");
      return refuse(where.read);
    }
    add_time(start, target.size());
    if (direct) {
      message.landed(target.size());
    } else {
      message.take(target.data(), target.size());
    }
    report_cost(message, CopyMeter::Way::read);
    release_if_read(message);
    return true;
  }

  bool is_crowded_;
  std::size_t heap_slice_bytes_;
  engine::Sharing sharing_{};  ///< Of the message that is being sent.
  std::optional<Whereabouts::Read> announced_;
  std::vector<std::byte> stopover_;  ///< For a read that has no place to land yet.
  CopyMeter meter_;
  double timed_ = 0;  ///< In ticks of the clock.
  std::uint64_t timed_bytes_ = 0;
  std::uint32_t chunks_seen_ = 0;
};

}  // namespace

std::unique_ptr<Link> make_shm_link(const LinkContext& context, int group_size, bool is_crowded,
                                    Neighbors& neighbors, std::shared_ptr<SharedCopies>& copies) {
  if (!copies) copies = std::make_shared<SharedCopies>(neighbors.slots(), context.settings.chunk_bytes);
  return std::make_unique<ShmLink>(context, group_size, is_crowded, neighbors, copies);
}

}  // namespace tutti::runtime
