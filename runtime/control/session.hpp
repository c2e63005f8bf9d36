// The packets between two processes, over however many connections it takes: each arrives once, and in order.
#pragma once

#include <deque>

#include "runtime/control/wire.hpp"

namespace tutti::runtime {

/// A packet travels in a frame that has its number, and is kept until a receipt covers it. A new connection
/// starts with all that are kept, and the receiver passes over those that it has had.
class Session {
 public:
  /// A receipt is asked for once enough is kept, or if the packet `needs_receipt`.
  Packet frame(Packet packet, bool needs_receipt);
  [[nodiscard]] std::vector<Packet> kept_frames() const;
  [[nodiscard]] bool awaits_receipt() const { return !kept_.empty(); }

  struct Header {
    bool is_new_packet = false;
    bool wants_receipt = false;
    std::uint64_t number = 0;
  };

  /// Reads up to the packet in a frame, and acts on it if it is a receipt. Throws if it is malformed.
  Header open(Packet& frame);
  /// The packet has been dealt with, and must not come again.
  void note_arrival(const Header& header) { expected_ = header.number + 1; }
  [[nodiscard]] Packet receipt() const;

 private:
  std::deque<Packet> kept_;
  std::uint64_t next_number_ = 0;
  std::uint64_t expected_ = 0;
  std::size_t bytes_since_request_ = 0;
};

}  // namespace tutti::runtime
