// A link is one nameless file with a ring for each direction. A long message goes through the ring's slots
// chunk by chunk, or its sender announces its address and the receiver copies it once.
#include "runtime/transport/shm/shm_link.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "runtime/base/settings.hpp"
#include "runtime/control/control.hpp"
#include "runtime/transport/shm/copy_meter.hpp"
#include "runtime/transport/shm/neighbors.hpp"
#include "runtime/transport/shm/slot_filler.hpp"

namespace tutti::runtime {
namespace {

namespace ring = engine::shm;

/// One direction. Each word has a line of its own, since different ends write them at different rates.
struct Ring {
  engine::Line lines[engine::line_count];
  alignas(128) std::uint32_t consumed;
  std::uint32_t read_refused;  ///< The receiver could not read announced memory, so it wants chunks for good.
  std::uint32_t wants_to_read;  ///< The receiver's `CopyMeter::wants_to_read`; at first, every length.
  alignas(128) std::uint32_t receiver_asleep;
  std::uint32_t sender_gone;
};

constexpr std::size_t page_bytes = 4096;
constexpr std::size_t ring_bytes = (sizeof(Ring) + page_bytes - 1) / page_bytes * page_bytes;

/// One read stays below the kernel's limit, and short enough for other links to be served.
constexpr std::size_t longest_read = std::size_t{16} << 20;
/// Of the chunks that could have been read in place, one in so many is timed.
constexpr std::uint32_t timing_interval = 8;

class ShmLink final : public Link {
 public:
  ShmLink(const LinkContext& context, Neighbors& neighbors)
      : Link(Transport::shm, context.peer),
        context_(context),
        neighbors_(neighbors),
        peer_id_(context.contact.id),
        filler_(context.settings.streaming_stores) {
    const Settings& settings = context.settings;
    credits = settings.credits;
    slot_bytes = settings.chunk_bytes;
    shm.slot_credits = std::min(credits, engine::slot_count);
    shm.wake_peer = [](engine::Port& port) { static_cast<ShmLink&>(port).wake_peer(); };
    shm.fill = [](engine::Port& port, std::byte* slot, const std::byte* source, std::size_t bytes) {
      static_cast<ShmLink&>(port).filler_.fill(slot, source, bytes, bytes);
    };
    start_counting_at(context.first_sequence);
  }

  ~ShmLink() override {
    // A forked child shares the ring, but does not speak for its parent.
    if (out_ != nullptr && getpid() == own_process_)
      __atomic_store_n(&out_->sender_gone, 1, __ATOMIC_SEQ_CST);
  }

  bool connect(Handshake& handshake) override {
    if (peer_id_ == context_.self.id) {
      memory_ = Mapping{direction_bytes()};
      clear_ring(0);
      use_rings(0, 0);
      return true;
    }
    if (!std::exchange(offered_, true)) handshake.send(offer(handshake.leads()));
    std::optional<Packet> note = handshake.receive();
    if (!note) return false;
    if (note->descriptors.size() != (handshake.leads() ? 1 : 2)) {
      throw system_failure("can't take a peer's shared memory", EMFILE);
    }
    peer_bell_ = neighbors_.doorbell_of(peer_id_, note->descriptors[0]);
    if (!handshake.leads()) memory_ = Mapping{note->descriptors[1], 2 * direction_bytes()};
    use_rings(handshake.leads() ? 0 : 1, handshake.leads() ? 1 : 0);
    peer_process_ = context_.control.process_of(peer_id_);
    return true;
  }

  bool push(Message& message) override {
    if (announced_) return await_read(message);
    if (message.moved() == 0 && reads_better(message)) return announce(message);
    const std::size_t length = next_chunk(message);
    std::byte* slot = ring::reserve(*this, length);
    if (slot == nullptr) return false;
    const std::span<const std::byte> run = message.source_at(message.moved());
    if (length >= ring::least_filled_bytes && run.size() >= length) {
      filler_.fill(slot, run.data(), length, message.bytes());
    } else {
      message.gather(message.moved(), slot, length);
    }
    ring::post(*this, message.stamp());
    message.sent_up_to(message.moved() + length);
    return true;
  }

  bool pull(Message& message) override {
    const std::size_t length = next_chunk(message);
    if (const std::byte* chunk = ring::arrival(*this, message.stamp(), length)) {
      if (!message.can_take(length)) return false;
      const bool timed = could_be_read(message) && ++chunks_seen_ % timing_interval == 0;
      const Clock::time_point start = timed ? Clock::now() : Clock::time_point{};
      message.take(chunk, length);
      if (timed) add_time(start, length);
      ring::release(*this);
      report_cost(message, CopyMeter::Way::chunks);
      return true;
    }
    if (const std::byte* note = ring::arrival(*this, message.stamp() | engine::announcement, sizeof(void*))) {
      return read_announced(message, note);
    }
    expect(message);
    return false;
  }

  std::optional<std::uint64_t> next_stamp() override {
    const std::uint64_t stamp =
        __atomic_load_n(&in_->lines[received % engine::line_count].stamp, __ATOMIC_ACQUIRE);
    if (((stamp ^ received) & engine::sequence_mask) != 0) return std::nullopt;
    return stamp & ~engine::sequence_mask;
  }

  void arm(Wakeups& wakeups, bool sending) override {
    __atomic_fetch_or(&in_->receiver_asleep, sending ? engine::wake_for_credit : engine::wake_for_data,
                      __ATOMIC_SEQ_CST);
    wakeups.doorbell = true;
  }

  void disarm() override {
    if (__atomic_load_n(&in_->receiver_asleep, __ATOMIC_RELAXED) != 0) {
      __atomic_store_n(&in_->receiver_asleep, 0, __ATOMIC_RELAXED);
    }
  }

 private:
  [[nodiscard]] std::size_t direction_bytes() const {
    return ring_bytes + std::size_t{engine::slot_count} * slot_bytes;
  }
  [[nodiscard]] Ring* ring_at(int side) const {
    return reinterpret_cast<Ring*>(memory_.data() + side * direction_bytes());
  }

  /// Shorter messages go in shorter chunks, so that the receiver starts sooner.
  [[nodiscard]] std::size_t chunk_for(std::uint64_t message_bytes) const {
    return std::min<std::size_t>(slot_bytes, message_bytes <= 256 << 10 ? 16 << 10 : slot_bytes);
  }

  [[nodiscard]] std::size_t next_chunk(const Message& message) const {
    return std::min<std::uint64_t>(chunk_for(message.bytes()), message.bytes() - message.moved());
  }

  Packet offer(bool with_rings) {
    Packet note;
    note.descriptors.push_back(neighbors_.own_doorbell().file().duplicate());
    if (!with_rings) return note;
    note.descriptors.push_back(make_shared_file(2 * direction_bytes()));
    memory_ = Mapping{note.descriptors.back(), 2 * direction_bytes()};
    clear_ring(0);
    clear_ring(1);
    return note;
  }

  /// Makes every line look one lap old. Fresh zeros do already, except where the sequence number is 0.
  void clear_ring(int side) {
    Ring& fresh = *ring_at(side);
    fresh.consumed = sent;
    fresh.wants_to_read = ~0U;
    for (std::uint32_t sequence = sent; sequence != sent + engine::line_count; ++sequence) {
      if ((sequence & engine::sequence_mask) == 0)
        fresh.lines[0].stamp = (sequence - engine::line_count) & engine::sequence_mask;
    }
  }

  void use_rings(int out_side, int in_side) {
    out_ = ring_at(out_side);
    in_ = ring_at(in_side);
    out_slots = reinterpret_cast<std::byte*>(out_) + ring_bytes;
    in_slots = reinterpret_cast<std::byte*>(in_) + ring_bytes;
    shm.out_lines = out_->lines;
    shm.in_lines = in_->lines;
    shm.consumed = &in_->consumed;
    shm.peer_consumed = &out_->consumed;
    shm.peer_asleep = &out_->receiver_asleep;
  }

  void wake_peer() {
    __atomic_store_n(&out_->receiver_asleep, 0, __ATOMIC_RELAXED);
    if (peer_bell_ != nullptr) peer_bell_->ring();
  }

  [[nodiscard]] bool could_be_read(const Message& message) const {
    const std::uint64_t least = context_.settings.single_copy_bytes;
    return least != 0 && message.bytes() >= least && !message.wants_chunks() && peer_bell_ != nullptr;
  }

  /// One copy can win when this rank has copying of its own to do. An idle sender had better share the work.
  [[nodiscard]] bool reads_better(const Message& message) const {
    if (!could_be_read(message) || !message.sender_is_busy()) return false;
    // Both directions take the same way, or one rank would do most of the copying.
    const std::uint32_t wanted =
        meter_.wants_to_read() | __atomic_load_n(&out_->wants_to_read, __ATOMIC_RELAXED);
    return (wanted & CopyMeter::bit_for(message.bytes())) != 0 &&
           __atomic_load_n(&out_->read_refused, __ATOMIC_RELAXED) == 0;
  }

  void add_time(Clock::time_point start, std::size_t bytes) {
    timed_ += Clock::now() - start;
    timed_bytes_ += bytes;
  }

  /// At the end of a message that was timed, tells the sender which way to take next.
  void report_cost(const Message& message, CopyMeter::Way way) {
    if (timed_bytes_ == 0 || message.moved() != message.bytes()) return;
    const auto ticks = static_cast<double>(std::exchange(timed_, {}).count());
    meter_.record(message.bytes(), way, ticks / static_cast<double>(std::exchange(timed_bytes_, 0)));
    __atomic_store_n(&in_->wants_to_read, meter_.wants_to_read(), __ATOMIC_RELAXED);
  }

  bool announce(const Message& message) {
    std::byte* note = ring::reserve(*this, sizeof(void*));
    if (note == nullptr) return false;
    const void* address = message.source_at(0).data();
    std::memcpy(note, &address, sizeof address);
    ring::post(*this, message.stamp() | engine::announcement);
    return announced_ = true;
  }

  bool await_read(Message& message) {
    acknowledged = __atomic_load_n(shm.peer_consumed, __ATOMIC_ACQUIRE);
    if (acknowledged != sent) return false;
    announced_ = false;
    if (__atomic_load_n(&out_->read_refused, __ATOMIC_RELAXED) == 0) message.sent_up_to(message.bytes());
    return true;
  }

  bool read_announced(Message& message, const std::byte* note) {
    std::byte* source = nullptr;
    std::memcpy(&source, note, sizeof source);
    std::span<std::byte> target = message.landing_at(message.moved());
    const bool direct = !target.empty();
    // No slot is in use while an announcement is out, so one can serve as staging.
    target = direct ? target.first(std::min(target.size(), longest_read))
                    : std::span{in_slots, next_chunk(message)};
    if (!direct && !message.can_take(target.size())) return false;

    const iovec local{target.data(), target.size()};
    const iovec remote{source + message.moved(), target.size()};
    const Clock::time_point start = Clock::now();
    if (peer_process_ == 0 ||
        process_vm_readv(peer_process_, &local, 1, &remote, 1, 0) != std::ssize(target)) {
      if (message.moved() != 0) fail(Cause::peer, "its memory could not be read to the end");
      __atomic_store_n(&in_->read_refused, 1, __ATOMIC_RELAXED);
      ring::release(*this);
      return true;
    }
    add_time(start, target.size());
    // A sender whose call has failed may have reused its buffer under us.
    if (__atomic_fetch_or(&in_->sender_gone, 0, __ATOMIC_SEQ_CST) != 0)
      fail(Cause::peer, "the peer gave up the call");
    if (direct) {
      message.landed(target.size());
    } else {
      message.take(target.data(), target.size());
    }
    report_cost(message, CopyMeter::Way::read);
    if (message.moved() == message.bytes()) ring::release(*this);
    return true;
  }

  LinkContext context_;
  Neighbors& neighbors_;
  std::uint64_t peer_id_;
  SlotFiller filler_;
  pid_t own_process_ = getpid();
  pid_t peer_process_ = 0;
  std::shared_ptr<const Doorbell> peer_bell_;
  Mapping memory_;
  Ring* out_ = nullptr;
  Ring* in_ = nullptr;
  CopyMeter meter_;
  Clock::duration timed_{};
  std::uint64_t timed_bytes_ = 0;
  std::uint32_t chunks_seen_ = 0;
  bool offered_ = false;
  bool announced_ = false;
};

}  // namespace

std::unique_ptr<Link> make_shm_link(const LinkContext& context, Neighbors& neighbors) {
  return std::make_unique<ShmLink>(context, neighbors);
}

}  // namespace tutti::runtime
