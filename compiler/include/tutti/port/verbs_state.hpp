// What generated code knows of a verbs link. Freestanding, so it needs no verbs headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti::engine {

struct Port;
struct Route;

namespace verbs {

/// Laid out as `ibv_sge`.
struct ScatterEntry {
  std::uint64_t address;
  std::uint32_t length;
  std::uint32_t lkey;
};

/// Laid out as `ibv_send_wr`, up to `entries`.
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
  ScatterEntry entries[2];
  std::uint64_t frees_staging;  ///< Once it has completed, staging is free up to this value of `Ring::taken`.
};
inline constexpr std::uint32_t send_signaled = 2;
inline constexpr std::uint32_t send_inline = 8;

/// A link has at most this many work requests in its send queue, and this many pieces unacknowledged. With
/// pieces of 32 KiB, that is 2 MiB in flight.
inline constexpr std::uint32_t send_depth = 64;
/// Only a completion frees a place in the send queue, so every so many requests ask for one.
inline constexpr std::uint32_t signal_interval = send_depth / 4;

/// What a write with an immediate announces.
enum class Notice : std::uint8_t {
  record,        ///< A stamp and a payload lie in the ring, behind the last record.
  first_record,  ///< The same, at the start of the ring that was last offered.
  landed,        ///< Bytes of a long message lie where a grant said.
  credit,        ///< Nothing but the credits that every immediate returns.
  grant,
  ring_offer,
};

/// The bookkeeping of a ring of bytes, whose records are taken and freed in order. A record is contiguous:
/// one that does not fit before the end goes to the start, and the gap counts as part of it.
struct Ring {
  std::uint64_t bytes;
  std::uint64_t next;   ///< The offset behind the last record.
  std::uint64_t taken;  ///< These two count bytes, and only grow.
  std::uint64_t freed;
};

/// What one work request carries: a short message, or a stretch of a long one.
struct Piece {
  std::uint64_t bytes = 0;
  const std::byte* source = nullptr;  ///< In registered memory; null if the bytes are copied to staging.
  std::uint64_t target = 0;           ///< An address that the peer has granted; 0 for its ring.
  std::uint32_t source_key = 0;
  std::uint32_t target_key = 0;
};

/// A piece that has come in.
struct Arrival {
  const std::byte*
      payload;  ///< Behind its stamp. For a piece that has `landed`, the stamp matches no message.
  std::uint32_t bytes;
  bool landed;               ///< It was written straight to its place.
  std::uint64_t ring_bytes;  ///< What releasing it frees.
};

struct State {
  WorkRequest* requests;  ///< `send_depth` of them, used in turn.
  WorkRequest* chain;     ///< Filled and not yet posted.
  WorkRequest* chain_end;
  std::uint64_t id_base;    ///< Tells this link's completions from others' in the same queue.
  std::uint32_t queued;     ///< Work requests filled so far.
  std::uint32_t completed;  ///< Of those, known to have left the send queue.
  std::uint32_t inline_bytes;

  std::uint32_t staging_key;
  std::byte* staging_data;  ///< Registered memory of this end, from which copies are sent.
  Ring staging;
  std::uint64_t signalled_staging;  ///< `staging.taken` at the last request that asked for a completion.

  Ring remote;  ///< The peer's ring.
  std::uint64_t remote_address;
  std::uint32_t remote_key;
  Notice next_record;
  std::uint64_t* remote_taken;  ///< For each unacknowledged piece, `remote.taken` behind it.

  const Arrival* arrivals;  ///< `send_depth` of them, used in turn.
  std::uint32_t arrived;
  /// What this end owes its peer. It is returned with the next immediate, or alone once a threshold is met.
  std::uint32_t owed_pieces;
  std::uint32_t owed_grants;
  std::uint32_t return_at_pieces;
  std::uint64_t owed_bytes;
  std::uint64_t return_at_bytes;

  std::uint64_t post_calls;
  std::uint64_t copied_bytes;  ///< Of long messages, into staging or out of the ring.

  void* queue_pair;
  int (*post_send)(void* queue_pair, WorkRequest* chain, WorkRequest** refused);
  void (*poll)(Port&);
  /// Polls, and sees to it that a record of this length will find room in staging.
  void (*free_staging)(Port&, std::uint64_t record);
  void (*return_credits)(Port&);
  void (*post_failed)(Port&, int error);
  /// Decides how the next bytes of a long message travel. False while it is better to wait for a grant.
  bool (*choose_piece)(Port&, Route&, Piece&);
};

}  // namespace verbs
}  // namespace tutti::engine
