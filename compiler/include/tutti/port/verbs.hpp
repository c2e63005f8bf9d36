// Messages over verbs, as generated code posts and takes them. Freestanding.
#pragma once

#include <tutti/port/state.hpp>

namespace tutti::engine {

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

}  // namespace tutti::engine
