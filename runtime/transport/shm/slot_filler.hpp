// Copies a sender's data into a shared-memory slot, with the kind of store that is faster on that link.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/transport/shm/store_meter.hpp"

namespace tutti::runtime {

class SlotFiller {
 public:
  /// With no choice given, it measures.
  explicit SlotFiller(std::optional<bool> streams) : streams_(streams) {}

  /// A release store that follows publishes the bytes, as it would after `memcpy`.
  void fill(std::byte* slot, const std::byte* source, std::size_t bytes, std::uint64_t message_bytes);

 private:
  std::optional<bool> streams_;
  /// By the message's length, which decides the cache that its source comes from. Empty until the first fill,
  /// since many links never have one.
  std::vector<StoreMeter> meters_;
};

}  // namespace tutti::runtime
