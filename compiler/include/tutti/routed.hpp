// The operations that follow a `Route`: long messages over verbs, and whatever overwrites their sources.
// Freestanding. They are written once, for compiled code and for the streaming engine.
#pragma once

#include <tutti/engine.hpp>

namespace tutti::engine {

/// Whether compiled code performs the step that this operation opens, though the step has a long transfer.
TUTTI_INLINE bool stays_compiled(const Call& call, const Operation& operation) {
  return call.persistent && operation.chained;
}

/// Calls `visit(part, at)` on the parts of a message, cut down to `bytes` from offset `from` on. `at` counts
/// from there too.
template <class Visit>
TUTTI_INLINE void for_each_slice(const Operation& operation, std::uint64_t from, std::uint64_t bytes,
                                 Visit visit) {
  const Part* part = operation.parts;
  for (std::uint32_t count = operation.part_count; count > 1;) {
    const std::uint32_t half = count / 2;
    if (part[half].position <= from) part += half;
    count -= half;
  }
  for (std::uint64_t at = 0; at != bytes; ++part) {
    if (part->bytes == 0) continue;
    Part slice = *part;
    const std::uint64_t skipped = from + at - slice.position;
    slice.target += static_cast<std::int64_t>(skipped);
    slice.source += static_cast<std::int64_t>(skipped);
    slice.other += static_cast<std::int64_t>(skipped);
    slice.bytes = slice.bytes - skipped < bytes - at ? slice.bytes - skipped : bytes - at;
    if (slice.form != Form::store) slice.elements = slice.bytes / (part->bytes / part->elements);
    visit(slice, at);
    at += slice.bytes;
  }
}

/// Whether the device has done with the sources of all sends before operation `end`, which must all be
/// posted.
TUTTI_INLINE bool sources_are_free(Call& call, std::uint32_t end) {
  for (; call.oldest_loan < end; ++call.oldest_loan) {
    const Operation& send = call.operations[call.oldest_loan];
    if (!send.route->lends || verbs::has_completed(*send.port, send.route->last_request)) continue;
    send.port->verbs.poll(*send.port);
    note_unsettled(call, send);
    if (!verbs::has_completed(*send.port, send.route->last_request)) return false;
  }
  return true;
}

/// Whether a receive or a local operation may write to its target yet.
TUTTI_INLINE bool may_overwrite(Call& call, const Operation& operation) {
  return !operation.routed || sources_are_free(call, operation.route->overwrites_sends_before);
}

enum class Sending : std::uint8_t { posted, awaits_grant, lacks_room };

/// Posts the next piece of a long message.
TUTTI_INLINE Sending send_piece(Call& call, const Operation& operation) {
  Port& port = *operation.port;
  Route& route = *operation.route;
  verbs::Piece piece;
  if (!port.verbs.choose_piece(port, route, piece)) return Sending::awaits_grant;
  std::byte* payload = verbs::reserve(port, piece);
  if (payload == nullptr) return Sending::lacks_room;
  if (piece.source == nullptr) {
    for_each_slice(operation, route.moved, piece.bytes, [&](const Part& slice, std::uint64_t at) {
      __builtin_memcpy(payload + at, source_of(call, slice), slice.bytes);
    });
    port.verbs.copied_bytes += piece.bytes;
  }
  verbs::post(port, operation.tag | call.number, piece, false);
  note_unsettled(call, operation);
  route.moved += piece.bytes;
  route.last_request = port.verbs.queued;
  return Sending::posted;
}

// Compiled code performs an operation that is `routed` with one of these three. They return `done` if they
// have performed it, and `long_step` if the rest of its step is better left to the streaming engine, because
// the message does not fit the link's rings and so needs the step's others to move beside it. They are
// static, so that code from two versions of Tutti can be linked into one program.

static inline Progress send_routed(Call& call, const Operation& operation) {
  while (operation.route->moved != operation.bytes) {
    const Sending outcome = send_piece(call, operation);
    if (outcome == Sending::awaits_grant) return Progress::waiting;
    if (outcome == Sending::lacks_room) return Progress::long_step;
  }
  return Progress::done;
}

static inline Progress receive_routed(Call& call, const Operation& operation, Form form) {
  if (!may_overwrite(call, operation)) return Progress::waiting;
  Route& route = *operation.route;
  if (!route.is_long) return receive(call, operation, form) ? Progress::done : Progress::waiting;
  Port& port = *operation.port;
  while (route.moved != operation.bytes) {
    const verbs::Arrival* piece = verbs::next_arrival(port);
    if (piece == nullptr) return route.moved == 0 ? Progress::waiting : Progress::long_step;
    const bool expected = piece->landed || stamp_before(piece->payload) == (operation.tag | call.number);
    if (!expected || piece->bytes > operation.bytes - route.moved) return Progress::long_step;
    if (!piece->landed) {
      for_each_slice(operation, route.moved, piece->bytes, [&](const Part& slice, std::uint64_t at) {
        apply(call, slice, slice.form, piece->payload + at);
      });
      port.verbs.copied_bytes += piece->bytes;
    }
    route.moved += piece->bytes;
    verbs::release(port);
  }
  return Progress::done;
}

static inline Progress local_routed(Call& call, const Operation& operation, Form form) {
  if (!may_overwrite(call, operation)) return Progress::waiting;
  local(call, operation, form);
  return Progress::done;
}

}  // namespace tutti::engine
