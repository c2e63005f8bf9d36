// The short-message protocol of each transport, written once for all three engines.
//
// Freestanding: generated C++ includes this, and the JIT inlines it from bitcode. Every primitive takes
// the transport as an argument, so that code which knows it keeps only that transport's branch.
#pragma once

#include <cstddef>
#include <cstdint>

#define TUTTI_INLINE [[gnu::always_inline]] inline

namespace tutti::engine {

enum class Transport : std::uint8_t { shm, verbs, tcp };

/// A stamp opens every message. From its low end: 8 bits of sequence number (shared memory only), 16 bits of
/// call number, the `announcement` bit, and a tag: the message's length plus a hash of the call's signature.
inline constexpr std::uint64_t sequence_mask = 0xff;
inline constexpr unsigned call_shift = 8;
inline constexpr std::uint64_t call_mask = std::uint64_t{0xffff} << call_shift;
/// Set in a message that announces a long one and does not carry it.
inline constexpr std::uint64_t announcement = std::uint64_t{1} << 24;
inline constexpr unsigned tag_shift = 25;
inline constexpr std::uint64_t tag_mask = ~std::uint64_t{0} << tag_shift;

/// Shared memory: one message's flag, in the same cache line as its payload if that fits. Lines lie two
/// apart, because CPUs fetch them in pairs.
struct alignas(128) Line {
  std::byte payload[56];
  std::uint64_t stamp;
};
inline constexpr std::uint32_t line_count = 64;
inline constexpr std::uint32_t slot_count = 8;
static_assert(line_count <= sequence_mask && line_count % slot_count == 0);

/// What a rank that sleeps on a shared-memory link wants to be woken for.
inline constexpr std::uint32_t wake_for_data = 1;
inline constexpr std::uint32_t wake_for_credit = 2;

/// Verbs and TCP: the payload starts this far into a slot, right after the stamp.
inline constexpr std::size_t header_bytes = 16;

/// Laid out as `ibv_sge` and the start of `ibv_send_wr`, so that generated code needs no verbs headers.
struct ScatterEntry {
  std::uint64_t address;
  std::uint32_t length;
  std::uint32_t lkey;
};
struct WorkRequest {
  std::uint64_t id;
  WorkRequest* next;
  ScatterEntry* sg_list;
  std::int32_t num_sge;
  std::uint32_t opcode;
  std::uint32_t send_flags;
  std::uint32_t immediate;
  std::uint64_t remote_address;
  std::uint32_t rkey;
  std::byte unused[76];
  ScatterEntry entry;
};
inline constexpr std::uint32_t send_signaled = 2;
inline constexpr std::uint32_t send_inline = 8;
inline constexpr std::uint32_t send_depth = 32;
inline constexpr std::uint32_t signal_interval = send_depth / 2;

/// The low byte of an immediate. The rest counts the credits that it returns.
enum class Immediate : std::uint8_t { message, credit, grant, filled };

/// The part of a link that the short protocol touches. Counters wrap; only their differences matter.
struct Port {
  std::uint32_t sent;
  std::uint32_t acknowledged;  ///< Messages that the peer is known to have consumed.
  std::uint32_t received;
  std::uint32_t credits;
  std::uint32_t slot_bytes;
  /// The link has work left over or has failed, and the call may not end before the runtime has looked.
  bool unsettled;
  std::byte* out_slots;
  std::byte* in_slots;

  struct {
    Line* out_lines;
    const Line* in_lines;
    std::uint32_t* consumed;
    const std::uint32_t* peer_consumed;
    const std::uint32_t* peer_asleep;
    std::uint32_t slot_credits;
    void (*wake_peer)(Port&);
    /// Copies a payload of at least `shm::least_filled_bytes` to its slot.
    void (*fill)(Port&, std::byte* slot, const std::byte* source, std::size_t bytes);
  } shm;

  struct {
    WorkRequest* requests;  ///< A ring of `send_depth`, each ready to write its own slot of `out_slots`.
    WorkRequest* chain;     ///< Filled and not yet posted.
    WorkRequest* chain_end;
    std::uint32_t queued;     ///< Work requests filled so far.
    std::uint32_t completed;  ///< Of those, known to have left the send queue.
    std::uint32_t arrived;
    std::uint32_t returned;  ///< Credits given back so far.
    std::uint32_t return_at;
    std::uint32_t slot_mask;
    std::uint32_t inline_bytes;
    std::uint64_t remote_slots;
    std::uint64_t post_calls;
    void* queue_pair;
    int (*post_send)(void* queue_pair, WorkRequest* chain, WorkRequest** refused);
    void (*poll)(Port&);
    void (*return_credits)(Port&);
    void (*post_failed)(Port&, int error);
  } verbs;

  struct {
    std::uint32_t begin;  ///< What has arrived lies between these offsets of `in_slots`.
    std::uint32_t end;
    std::uint32_t unsent;
    void (*write)(Port&, std::size_t bytes);
    void (*flush)(Port&);
    void (*read)(Port&, std::size_t wanted);
  } tcp;
};

namespace shm {

/// From this length on, the kind of store that fills a slot matters more than a call.
inline constexpr std::size_t least_filled_bytes = 2048;

TUTTI_INLINE bool fits_line(std::size_t bytes) { return bytes <= sizeof(Line::payload); }

TUTTI_INLINE std::byte* reserve(Port& port, std::size_t bytes) {
  const std::uint32_t credits = fits_line(bytes) ? port.credits : port.shm.slot_credits;
  if (port.sent - port.acknowledged >= credits) [[unlikely]] {
    port.acknowledged = __atomic_load_n(port.shm.peer_consumed, __ATOMIC_ACQUIRE);
    if (port.sent - port.acknowledged >= credits) return nullptr;
  }
  if (fits_line(bytes)) return port.shm.out_lines[port.sent % line_count].payload;
  return port.out_slots + std::size_t{port.sent % slot_count} * port.slot_bytes;
}

// No fence orders the flag's load after the store before it: a sleeper's time-out covers that rare miss.
TUTTI_INLINE void wake_if_asleep(Port& port, std::uint32_t reason) {
  if ((__atomic_load_n(port.shm.peer_asleep, __ATOMIC_RELAXED) & reason) != 0) [[unlikely]] {
    port.shm.wake_peer(port);
  }
}

TUTTI_INLINE void post(Port& port, std::uint64_t stamp) {
  const std::uint32_t sequence = port.sent++;
  Line& line = port.shm.out_lines[sequence % line_count];
  __atomic_store_n(&line.stamp, stamp | (sequence & sequence_mask), __ATOMIC_RELEASE);
  wake_if_asleep(port, wake_for_data);
}

/// Takes the next line out of the peer's cache now, while this rank has time, so that the next post need not.
TUTTI_INLINE void claim_next_line(const Port& port) {
  const Line* line = &port.shm.out_lines[port.sent % line_count];
#if defined(__x86_64__) && !defined(TUTTI_JIT_BITCODE)
  // Compilers emit this only for a named CPU, though the few that lack it ignore it.
  asm("prefetchw %0" : : "m"(*line));
#else
  __builtin_prefetch(line, 1);
#endif
}

TUTTI_INLINE const std::byte* arrival(Port& port, std::uint64_t stamp, std::size_t bytes) {
  const std::uint32_t sequence = port.received;
  const Line& line = port.shm.in_lines[sequence % line_count];
  if (__atomic_load_n(&line.stamp, __ATOMIC_ACQUIRE) != (stamp | (sequence & sequence_mask))) return nullptr;
  return fits_line(bytes) ? line.payload
                          : port.in_slots + std::size_t{sequence % slot_count} * port.slot_bytes;
}

TUTTI_INLINE void release(Port& port) {
  __atomic_store_n(port.shm.consumed, ++port.received, __ATOMIC_RELEASE);
  wake_if_asleep(port, wake_for_credit);
}

}  // namespace shm

TUTTI_INLINE std::uint64_t stamp_before(const std::byte* payload) {
  std::uint64_t stamp = 0;
  __builtin_memcpy(&stamp, payload - sizeof stamp, sizeof stamp);
  return stamp;
}

TUTTI_INLINE void put_stamp_before(std::byte* payload, std::uint64_t stamp) {
  __builtin_memcpy(payload - sizeof stamp, &stamp, sizeof stamp);
}

namespace verbs {

TUTTI_INLINE bool queue_has_room(const Port& port) {
  return port.verbs.queued - port.verbs.completed < send_depth;
}

TUTTI_INLINE bool may_send(const Port& port) {
  return port.sent - port.acknowledged < port.credits && queue_has_room(port);
}

/// Every immediate carries the credits owed so far, big-endian.
TUTTI_INLINE std::uint32_t immediate(Port& port, Immediate kind) {
  const std::uint32_t value = (port.received - port.verbs.returned) << 8 | static_cast<std::uint32_t>(kind);
  port.verbs.returned = port.received;
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? __builtin_bswap32(value) : value;
}

/// Adds a filled request to the chain. Only a completion frees send slots, so some must ask for one.
TUTTI_INLINE void enqueue(Port& port, WorkRequest& request, std::uint32_t flags) {
  const std::uint32_t number = ++port.verbs.queued;
  request.id = number;
  request.next = nullptr;
  request.send_flags = flags | (number % signal_interval == 0 ? send_signaled : 0);
  (port.verbs.chain == nullptr ? port.verbs.chain : port.verbs.chain_end->next) = &request;
  port.verbs.chain_end = &request;
}

TUTTI_INLINE void post_chain(Port& port) {
  WorkRequest* refused = nullptr;
  const int error = port.verbs.post_send(port.verbs.queue_pair, port.verbs.chain, &refused);
  port.verbs.chain = nullptr;
  ++port.verbs.post_calls;
  if (error != 0) [[unlikely]]
    port.verbs.post_failed(port, error);
}

TUTTI_INLINE std::byte* next_payload(Port& port) {
  return port.out_slots + std::size_t{port.verbs.queued % send_depth} * port.slot_bytes + header_bytes;
}

TUTTI_INLINE std::byte* reserve(Port& port) {
  if (!may_send(port)) [[unlikely]] {
    port.verbs.poll(port);
    if (!may_send(port)) return nullptr;
  }
  return next_payload(port);
}

TUTTI_INLINE void post(Port& port, std::uint64_t stamp, std::size_t bytes, bool more) {
  put_stamp_before(next_payload(port), stamp);
  WorkRequest& request = port.verbs.requests[port.verbs.queued % send_depth];
  const auto length = static_cast<std::uint32_t>(sizeof stamp + bytes);
  request.entry.length = length;
  request.remote_address =
      port.verbs.remote_slots + std::size_t{port.sent++ & port.verbs.slot_mask} * port.slot_bytes;
  request.immediate = immediate(port, Immediate::message);
  enqueue(port, request, length <= port.verbs.inline_bytes ? send_inline : 0);
  if (!more) post_chain(port);
}

/// The payload of the next message, whatever its stamp. Arrival is learnt from completions, never from
/// memory.
TUTTI_INLINE const std::byte* peek(Port& port) {
  if (port.verbs.arrived == port.received) {
    port.verbs.poll(port);
    if (port.verbs.arrived == port.received) return nullptr;
  }
  return port.in_slots + std::size_t{port.received & port.verbs.slot_mask} * port.slot_bytes + header_bytes;
}

TUTTI_INLINE void release(Port& port) {
  if (++port.received - port.verbs.returned >= port.verbs.return_at) [[unlikely]]
    port.verbs.return_credits(port);
}

}  // namespace verbs

namespace tcp {

/// Frames are padded, so that payloads stay aligned in the receive buffer.
TUTTI_INLINE std::size_t padded(std::size_t bytes) {
  return (bytes + header_bytes - 1) / header_bytes * header_bytes;
}

TUTTI_INLINE std::byte* reserve(Port& port) {
  if (port.tcp.unsent != 0) [[unlikely]]
    port.tcp.flush(port);
  return port.tcp.unsent == 0 ? port.out_slots + header_bytes : nullptr;
}

TUTTI_INLINE void post(Port& port, std::uint64_t stamp, std::size_t bytes) {
  put_stamp_before(port.out_slots + header_bytes, stamp);
  port.tcp.write(port, header_bytes + padded(bytes));
}

/// The payload of the next frame, once `bytes` of it are here.
TUTTI_INLINE const std::byte* peek(Port& port, std::size_t bytes) {
  const std::size_t frame = header_bytes + padded(bytes);
  if (port.tcp.end - port.tcp.begin < frame) {
    port.tcp.read(port, frame);
    if (port.tcp.end - port.tcp.begin < frame) return nullptr;
  }
  return port.in_slots + port.tcp.begin + header_bytes;
}

TUTTI_INLINE void release(Port& port, std::size_t bytes) {
  port.tcp.begin += static_cast<std::uint32_t>(header_bytes + padded(bytes));
}

}  // namespace tcp

/// Room for the payload of the next message, or null while the link lacks credit.
TUTTI_INLINE std::byte* reserve(Port& port, Transport transport, std::size_t bytes) {
  if (transport == Transport::shm) return shm::reserve(port, bytes);
  return transport == Transport::verbs ? verbs::reserve(port) : tcp::reserve(port);
}

/// Sends what was reserved. With `more`, another message for this link follows at once.
TUTTI_INLINE void post(Port& port, Transport transport, std::uint64_t stamp, std::size_t bytes, bool more) {
  if (transport == Transport::shm) {
    shm::post(port, stamp);
    if (shm::fits_line(bytes)) shm::claim_next_line(port);
  } else if (transport == Transport::verbs) {
    verbs::post(port, stamp, bytes, more);
  } else {
    tcp::post(port, stamp, bytes);
  }
}

/// The payload of the next message, or null if there is none with this stamp. A wrong stamp is never
/// accepted; the runtime finds and reports it once the call has stalled.
TUTTI_INLINE const std::byte* arrival(Port& port, Transport transport, std::uint64_t stamp,
                                      std::size_t bytes) {
  if (transport == Transport::shm) return shm::arrival(port, stamp, bytes);
  const std::byte* payload = transport == Transport::verbs ? verbs::peek(port) : tcp::peek(port, bytes);
  return payload != nullptr && stamp_before(payload) == stamp ? payload : nullptr;
}

/// Frees the slot of the message that arrived, which earns its sender a credit.
TUTTI_INLINE void release(Port& port, Transport transport, std::size_t bytes) {
  if (transport == Transport::shm) {
    shm::release(port);
  } else if (transport == Transport::verbs) {
    verbs::release(port);
  } else {
    tcp::release(port, bytes);
  }
}

}  // namespace tutti::engine
