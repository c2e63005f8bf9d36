// The registrations of stable memory that one call uses on one link. They are held until the call ends.
#pragma once

#include <tutti/engine.hpp>
#include <vector>

#include "runtime/transport/verbs/device.hpp"

namespace tutti::runtime {

class CallMemory {
 public:
  /// Null unless these bytes of a call's buffer are stable, and can be registered.
  const ibv_mr* region_of(Device& device, std::span<const std::byte> memory, std::uint8_t buffer,
                          Access access) {
    for (const auto& [region, rights] : held_) {
      const auto* start = static_cast<const std::byte*>(region->addr);
      const bool covers = start <= memory.data() && memory.data() + memory.size() <= start + region->length;
      if (covers && (rights == access || access == Access::read_here)) return region.get();
    }
    std::shared_ptr<ibv_mr> region = device.find_stable(memory, access, buffer == engine::scratch_buffer);
    return region ? held_.emplace_back(std::move(region), access).first.get() : nullptr;
  }

  void release() { held_.clear(); }

 private:
  std::vector<std::pair<std::shared_ptr<ibv_mr>, Access>> held_;
};

}  // namespace tutti::runtime
