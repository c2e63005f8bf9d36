// The short-message protocol of each transport, written once for all three engines.
//
// Freestanding: generated C++ includes this, and the JIT inlines it from bitcode. Every primitive takes
// the transport as an argument, so that code which knows it keeps only that transport's branch. The
// switches have no default, so that a build fails if a new transport is missing from one.
#pragma once

#include <tutti/port/shm.hpp>
#include <tutti/port/tcp.hpp>
#include <tutti/port/verbs.hpp>

namespace tutti::engine {

/// Room for the payload of the next message, or none while the link lacks credit.
TUTTI_INLINE Room reserve(Port& port, Transport transport, std::size_t bytes, Sharing sharing) {
  switch (transport) {
    case Transport::shm: return shm::reserve(port, bytes, sharing);
    case Transport::verbs: return {verbs::reserve(port, {.bytes = bytes}), false};
    case Transport::tcp: return {tcp::reserve(port), false};
  }
  __builtin_unreachable();
}

/// Sends what was reserved. With `more`, another message for this link follows at once.
TUTTI_INLINE void post(Port& port, Transport transport, std::uint64_t stamp, std::size_t bytes, bool more) {
  switch (transport) {
    case Transport::shm:
      shm::post(port, stamp, bytes);
      if (shm::fits_line(bytes)) shm::claim_next_line(port);
      return;
    case Transport::verbs: return verbs::post(port, stamp, {.bytes = bytes}, more);
    case Transport::tcp: return tcp::post(port, stamp, bytes);
  }
  __builtin_unreachable();
}

/// The payload of the next message, or null if there is none with this stamp. A wrong stamp is never
/// accepted; the runtime finds and reports it once the call has stalled.
TUTTI_INLINE const std::byte* arrival(Port& port, Transport transport, std::uint64_t stamp,
                                      std::size_t bytes) {
  switch (transport) {
    case Transport::shm: return shm::arrival(port, stamp, bytes);
    case Transport::verbs: return if_stamped(verbs::peek(port), stamp);
    case Transport::tcp: return if_stamped(tcp::peek(port, bytes), stamp);
  }
  __builtin_unreachable();
}

/// Frees the slot of the message that arrived, which earns its sender a credit.
TUTTI_INLINE void release(Port& port, Transport transport, std::size_t bytes) {
  switch (transport) {
    case Transport::shm: return shm::release(port);
    case Transport::verbs: return verbs::release(port);
    case Transport::tcp: return tcp::release(port, bytes);
  }
  __builtin_unreachable();
}

}  // namespace tutti::engine
