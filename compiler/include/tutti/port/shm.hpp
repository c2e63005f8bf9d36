// Short messages over shared memory. Freestanding.
#pragma once

#include <tutti/port/state.hpp>

namespace tutti::engine {

namespace shm {

/// From this length on, how a slot is filled and read matters more than a call.
inline constexpr std::size_t least_filled_bytes = 2048;

TUTTI_INLINE bool fits_line(std::size_t bytes) { return bytes <= sizeof(Line::payload); }

TUTTI_INLINE Line& next_line(const Port& port) { return port.shm.out_lines[port.sent & port.shm.line_mask]; }

TUTTI_INLINE bool has_credit(Port& port, std::size_t bytes) {
  const std::uint32_t credits = fits_line(bytes) ? port.credits : port.shm.slot_credits;
  if (port.sent - port.acknowledged < credits) [[likely]]
    return true;
  port.acknowledged = __atomic_load_n(port.shm.peer_consumed, __ATOMIC_ACQUIRE);
  return port.sent - port.acknowledged < credits;
}

TUTTI_INLINE Room reserve(Port& port, std::size_t bytes, Sharing sharing) {
  if (!has_credit(port, bytes)) return {};
  if (fits_line(bytes)) return {next_line(port).payload, false};
  if (bytes > port.shm.pocket_bytes || sharing.sends > 1) return port.shm.take_slot(port, bytes, sharing);
  port.shm.offset_to_post = in_pocket;
  return {port.shm.out_pockets + port.sent % slot_count * port.shm.pocket_bytes, false};
}

// No fence orders the flag's load after the store before it: a sleeper's time-out covers that rare miss.
TUTTI_INLINE void wake_if_asleep(Port& port, std::uint32_t reason) {
  if ((__atomic_load_n(port.shm.peer_asleep, __ATOMIC_RELAXED) & reason) != 0) [[unlikely]] {
    port.shm.wake_peer(port);
  }
}

TUTTI_INLINE void post(Port& port, std::uint64_t stamp, std::size_t bytes) {
  Line& line = next_line(port);
  // The line is written in one go, since the peer keeps taking it back to look at it.
  if (!fits_line(bytes)) __builtin_memcpy(line.payload, &port.shm.offset_to_post, sizeof(std::uint64_t));
  __atomic_store_n(&line.stamp, stamp | (port.sent++ & sequence_mask), __ATOMIC_RELEASE);
  wake_if_asleep(port, wake_for_data);
}

/// Takes the next line out of the peer's cache now, while this rank has time, so that the next post need not.
TUTTI_INLINE void claim_next_line(const Port& port) {
  const Line* line = &next_line(port);
#if defined(__x86_64__) && !defined(TUTTI_JIT_BITCODE)
  // Compilers emit this only for a named CPU, though the few that lack it ignore it.
  asm("prefetchw %0" : : "m"(*line));
#else
  __builtin_prefetch(line, 1);
#endif
}

TUTTI_INLINE const std::byte* arrival(Port& port, std::uint64_t stamp, std::size_t bytes) {
  const std::uint32_t sequence = port.received;
  const Line& line = port.shm.in_lines[sequence & port.shm.line_mask];
  if (__atomic_load_n(&line.stamp, __ATOMIC_ACQUIRE) != (stamp | (sequence & sequence_mask))) return nullptr;
  if (fits_line(bytes)) return line.payload;
  std::uint64_t offset = 0;
  __builtin_memcpy(&offset, line.payload, sizeof offset);
  if (offset == in_pocket) return port.shm.in_pockets + sequence % slot_count * port.shm.pocket_bytes;
  if (offset + bytes > port.shm.window_bytes) return port.shm.locate(port, offset, bytes);
  return port.shm.window + offset;
}

TUTTI_INLINE void release(Port& port) {
  if (port.shm.reads_shuttle) [[unlikely]]
    port.shm.keep_shuttle(port);
  __atomic_store_n(port.shm.consumed, ++port.received, __ATOMIC_RELEASE);
  wake_if_asleep(port, wake_for_credit);
}

}  // namespace shm

}  // namespace tutti::engine
