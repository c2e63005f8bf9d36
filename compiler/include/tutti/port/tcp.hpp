// Short messages over TCP. Freestanding.
#pragma once

#include <tutti/port/state.hpp>

namespace tutti::engine {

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

}  // namespace tutti::engine
