// Finds out cheaply whether the process has loaded the CUDA driver, which Tutti never links and never loads.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace tutti::api {

class CudaDriver {
 public:
  /// Whether either address needs a closer look. Asking the dynamic loader takes longer than the quickest
  /// calls do, so addresses that were in use before the driver was loaded are remembered as the host's.
  static bool may_own(const void* first, const void* second = nullptr) {
    const std::uintptr_t key =
        reinterpret_cast<std::uintptr_t>(first) ^ std::rotl(reinterpret_cast<std::uintptr_t>(second), 29);
    std::atomic<std::uintptr_t>& slot = host_keys_[key * golden_ratio >> (64 - slot_bits)];
    if (slot.load(std::memory_order_relaxed) == key && !is_loaded_.load(std::memory_order_relaxed)) [[likely]]
      return false;
    if (look_for_driver()) return true;
    slot.store(key, std::memory_order_relaxed);
    return false;
  }

 private:
  static constexpr int slot_bits = 6;
  static constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

  static bool look_for_driver();

  static inline constinit std::array<std::atomic<std::uintptr_t>, 1 << slot_bits> host_keys_{};
  static inline constinit std::atomic<bool> is_loaded_{false};
};

}  // namespace tutti::api
