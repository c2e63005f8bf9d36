// Messages over verbs, as generated code posts and takes them. Freestanding.
//
// Every piece is one RDMA write with an immediate, and takes one credit. Unless the receiver has granted a
// place for it, it becomes a record in the receiver's ring: a header that ends in the stamp, then the
// payload.
#pragma once

#include <tutti/port/state.hpp>

namespace tutti::engine::verbs {

/// Records start on cache lines, so that the device never writes to a line that the CPU is reading.
inline constexpr std::uint64_t record_alignment = 64;
/// The rest of a header only aligns the payload, and is not sent.
inline constexpr std::uint32_t stamp_bytes = sizeof(std::uint64_t);

constexpr std::uint64_t record_bytes(std::uint64_t payload) {
  return (header_bytes + payload + record_alignment - 1) / record_alignment * record_alignment;
}

TUTTI_INLINE bool wraps(const Ring& ring, std::uint64_t record) { return ring.next + record > ring.bytes; }

/// What `ring.taken` will be once the ring has this record too.
TUTTI_INLINE std::uint64_t taken_with(const Ring& ring, std::uint64_t record) {
  return ring.taken + (wraps(ring, record) ? ring.bytes - ring.next : 0) + record;
}

TUTTI_INLINE bool has_room(const Ring& ring, std::uint64_t record) {
  return taken_with(ring, record) - ring.freed <= ring.bytes;
}

/// Returns the record's offset.
TUTTI_INLINE std::uint64_t take(Ring& ring, std::uint64_t record) {
  const std::uint64_t offset = wraps(ring, record) ? 0 : ring.next;
  ring.taken = taken_with(ring, record);
  ring.next = offset + record;
  return offset;
}

TUTTI_INLINE bool queue_has_room(const Port& port) {
  return port.verbs.queued - port.verbs.completed < send_depth;
}

TUTTI_INLINE bool has_completed(const Port& port, std::uint32_t request) {
  return static_cast<std::int32_t>(port.verbs.completed - request) >= 0;
}

/// From its low byte up: the notice, and the credits owed for pieces and for grants. It travels big-endian.
TUTTI_INLINE std::uint32_t immediate(Port& port, Notice notice) {
  State& link = port.verbs;
  const std::uint32_t value =
      static_cast<std::uint32_t>(notice) | link.owed_pieces << 8 | link.owed_grants << 16;
  link.owed_pieces = link.owed_grants = 0;
  link.owed_bytes = 0;
  return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? __builtin_bswap32(value) : value;
}

TUTTI_INLINE WorkRequest& next_request(Port& port) {
  return port.verbs.requests[(port.verbs.queued + 1) % send_depth];
}

/// Adds `next_request`, once it is filled, to the chain. Completions are also what frees staging, so one is
/// asked for whenever a quarter of that has been used.
TUTTI_INLINE void enqueue(Port& port, WorkRequest& request, std::uint32_t flags) {
  State& link = port.verbs;
  const std::uint32_t number = ++link.queued;
  if (number % signal_interval == 0 || link.staging.taken - link.signalled_staging >= link.staging.bytes / 4)
    flags |= send_signaled;
  if ((flags & send_signaled) != 0) link.signalled_staging = link.staging.taken;
  request.id = link.id_base | number;
  request.next = nullptr;
  request.send_flags = flags;
  request.frees_staging = link.staging.taken;
  (link.chain == nullptr ? link.chain : link.chain_end->next) = &request;
  link.chain_end = &request;
}

TUTTI_INLINE void post_chain(Port& port) {
  WorkRequest* refused = nullptr;
  const int error = port.verbs.post_send(port.verbs.queue_pair, port.verbs.chain, &refused);
  port.verbs.chain = nullptr;
  ++port.verbs.post_calls;
  if (error != 0) [[unlikely]]
    port.verbs.post_failed(port, error);
}

/// A piece that is sent from its source has only its header in staging.
TUTTI_INLINE std::uint64_t staged_record(const Piece& piece) {
  return record_bytes(piece.source == nullptr ? piece.bytes : 0);
}

TUTTI_INLINE bool may_send(const Port& port, const Piece& piece) {
  return port.sent - port.acknowledged < port.credits && queue_has_room(port) &&
         has_room(port.verbs.staging, staged_record(piece)) &&
         (piece.target != 0 || has_room(port.verbs.remote, record_bytes(piece.bytes)));
}

/// The place in staging for the piece's payload, or null while the link lacks credit or room.
TUTTI_INLINE std::byte* reserve(Port& port, const Piece& piece) {
  const std::uint64_t record = staged_record(piece);
  if (!may_send(port, piece)) [[unlikely]] {
    port.verbs.free_staging(port, record);
    if (!may_send(port, piece)) return nullptr;
  }
  const Ring& staging = port.verbs.staging;
  return port.verbs.staging_data + (wraps(staging, record) ? 0 : staging.next) + header_bytes;
}

/// Sends what was reserved. With `more`, the request waits for the next one, to share its call to the device.
TUTTI_INLINE void post(Port& port, std::uint64_t stamp, const Piece& piece, bool more) {
  State& link = port.verbs;
  std::byte* payload = link.staging_data + take(link.staging, staged_record(piece)) + header_bytes;
  WorkRequest& request = next_request(port);
  Notice notice = Notice::landed;
  std::uint32_t header = 0;
  if (piece.target == 0) {
    put_stamp_before(payload, stamp);
    header = stamp_bytes;
    notice = link.next_record;
    link.next_record = Notice::record;
    request.remote_address =
        link.remote_address + take(link.remote, record_bytes(piece.bytes)) + header_bytes - header;
    request.rkey = link.remote_key;
  } else {
    request.remote_address = piece.target;
    request.rkey = piece.target_key;
  }
  link.remote_taken[port.sent++ % send_depth] = link.remote.taken;

  const auto length = static_cast<std::uint32_t>(piece.bytes);
  const std::uint32_t from_staging = header + (piece.source == nullptr ? length : 0);
  ScatterEntry* entry = request.entries;
  if (from_staging != 0)
    *entry++ = {reinterpret_cast<std::uintptr_t>(payload - header), from_staging, link.staging_key};
  if (piece.source != nullptr)
    *entry++ = {reinterpret_cast<std::uintptr_t>(piece.source), length, piece.source_key};
  request.num_sge = static_cast<std::int32_t>(entry - request.entries);
  request.immediate = immediate(port, notice);
  // The call must learn when the device has done with a source.
  const std::uint32_t flags = piece.source != nullptr             ? send_signaled
                              : from_staging <= link.inline_bytes ? send_inline
                                                                  : 0;
  enqueue(port, request, flags);
  if (!more) post_chain(port);
}

/// The next piece, whatever its stamp. Arrival is learnt from completions, never from memory.
TUTTI_INLINE const Arrival* next_arrival(Port& port) {
  if (port.verbs.arrived == port.received) {
    port.verbs.poll(port);
    if (port.verbs.arrived == port.received) return nullptr;
  }
  return &port.verbs.arrivals[port.received % send_depth];
}

TUTTI_INLINE const std::byte* peek(Port& port) {
  const Arrival* arrival = next_arrival(port);
  return arrival == nullptr ? nullptr : arrival->payload;
}

TUTTI_INLINE bool owes_much(const State& link) {
  return link.owed_pieces >= link.return_at_pieces || link.owed_bytes >= link.return_at_bytes;
}

TUTTI_INLINE void release(Port& port) {
  port.verbs.owed_bytes += port.verbs.arrivals[port.received++ % send_depth].ring_bytes;
  ++port.verbs.owed_pieces;
  if (owes_much(port.verbs)) [[unlikely]]
    port.verbs.return_credits(port);
}

}  // namespace tutti::engine::verbs
