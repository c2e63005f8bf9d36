// Learns whether a shared-memory link's long messages cost less in one copy by the kernel or in two through
// slots. That depends on the length, the kernel and how far apart the two cores are.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/transport/shm/way_chooser.hpp"

namespace tutti::runtime {

class CopyMeter {
 public:
  enum class Way : std::uint8_t { read, chunks };

  /// The bit that stands for messages of about this length.
  static std::uint32_t bit_for(std::uint64_t message_bytes);

  /// Notes what the receiver's copying cost for one message, in any unit of time per byte.
  void record(std::uint64_t message_bytes, Way way, double cost);
  /// The lengths whose next messages should be read in one copy, as that is cheaper or due for a trial.
  [[nodiscard]] std::uint32_t wants_to_read() const { return wants_to_read_; }

 private:
  std::vector<WayChooser> bands_;  ///< One for each bit, once the link has had a long message.
  std::uint32_t wants_to_read_ = 0;
};

}  // namespace tutti::runtime
