// Short messages over shared memory. Freestanding.
#pragma once

#include <tutti/port/state.hpp>

namespace tutti::engine {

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

}  // namespace tutti::engine
