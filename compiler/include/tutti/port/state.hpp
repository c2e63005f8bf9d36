// The stamp that opens a message, and the state of a link that generated code touches. Freestanding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tutti/port/verbs_state.hpp>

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

/// Shared memory: one message's flag, in the same cache line as its payload if that fits, or else as the
/// offset of its slot in the sender's arena or of its shuttle. Lines lie two apart, because CPUs fetch them
/// in pairs.
struct alignas(128) Line {
  std::byte payload[56];
  std::uint64_t stamp;
};
/// The most lines, and the most slots, that a link may have in flight in one direction.
inline constexpr std::uint32_t line_count = 64;
inline constexpr std::uint32_t slot_count = 8;
/// In a line, in place of a slot's offset: the payload lies in the link's own pocket for that message. A link
/// has `slot_count` pockets, which it uses in turn, so neither end has to look for the place.
inline constexpr std::uint64_t in_pocket = 0;
static_assert(line_count <= sequence_mask && slot_count <= line_count);

/// Shared memory: the sends of a step that carry the same bytes point at one copy.
struct Sharing {
  std::uint16_t sends;  ///< How many do. Below 2, a send has its copy to itself.
  std::uint16_t copy;   ///< Tells the copies of one step apart.
};

/// Where the payload of the next message goes.
struct Room {
  std::byte* payload;  ///< Null if the message can't be sent yet.
  bool is_filled;      ///< Another send has put the same bytes there.
};

/// What a rank that sleeps on a shared-memory link wants to be woken for.
inline constexpr std::uint32_t wake_for_data = 1;
inline constexpr std::uint32_t wake_for_credit = 2;

/// Verbs and TCP: the payload starts this far into a record or a frame, right after the stamp.
inline constexpr std::size_t header_bytes = 16;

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
    std::byte* out_pockets;
    const std::byte* in_pockets;
    std::uint64_t pocket_bytes;
    std::uint32_t* consumed;
    const std::uint32_t* peer_consumed;
    const std::uint32_t* peer_asleep;
    std::uint32_t line_mask;
    std::uint32_t slot_credits;
    /// Of the slot or shuttle that was taken last, or `in_pocket`. That of a shuttle has high bits set.
    std::uint64_t offset_to_post;
    const std::byte* window;  ///< The start of the peer's arena, as far as it is mapped.
    std::uint64_t window_bytes;
    /// Finds a payload that lies beyond the window, or in a shuttle: a slot that its receiver keeps.
    const std::byte* (*locate)(Port&, std::uint64_t offset, std::size_t bytes);
    bool reads_shuttle;  ///< The message that has arrived lies in a shuttle.
    void (*keep_shuttle)(Port&);
    void (*wake_peer)(Port&);
    Room (*take_slot)(Port&, std::size_t bytes, Sharing);
    /// Copies a payload of at least `shm::least_filled_bytes` to its slot.
    void (*fill)(Port&, std::byte* slot, const std::byte* source, std::size_t bytes);
    /// Copies such a payload out of its slot.
    void (*drain)(std::byte* target, const std::byte* slot, std::size_t bytes);
  } shm;

  verbs::State verbs;

  struct {
    std::uint32_t begin;  ///< What has arrived lies between these offsets of `in_slots`.
    std::uint32_t end;
    std::uint32_t unsent;
    void (*write)(Port&, std::size_t bytes);
    void (*flush)(Port&);
    void (*read)(Port&, std::size_t wanted);
  } tcp;
};

TUTTI_INLINE std::uint64_t stamp_before(const std::byte* payload) {
  std::uint64_t stamp = 0;
  __builtin_memcpy(&stamp, payload - sizeof stamp, sizeof stamp);
  return stamp;
}

TUTTI_INLINE const std::byte* if_stamped(const std::byte* payload, std::uint64_t stamp) {
  return payload != nullptr && stamp_before(payload) == stamp ? payload : nullptr;
}

TUTTI_INLINE void put_stamp_before(std::byte* payload, std::uint64_t stamp) {
  __builtin_memcpy(payload - sizeof stamp, &stamp, sizeof stamp);
}

}  // namespace tutti::engine
