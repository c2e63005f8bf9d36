// The quick way from a handle to what the interposer keeps for it.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "runtime/bindings/mpi/handles.hpp"

namespace tutti::mpi {

/// It is read without a lock. A slot changes only when its own handle is made or freed, and MPI allows
/// neither while another call uses the handle; so a reader that sees its handle may trust the slot.
template <class Handle, class Value, int bits>
class Directory {
 public:
  [[nodiscard]] Value* find(Handle handle) const {
    const Slot* slot = &slots_[hash_of<bits>(handle)];
    for (const Slot* last = slot + window - 1; slot->handle.load(std::memory_order_acquire) != handle; ++slot)
        [[unlikely]] {
      if (slot == last) return nullptr;
    }
    return slot->value;
  }

  /// Writers must exclude each other. A handle that finds no slot is left out, and both then return false.
  bool add(Handle handle, Value* value) { return replace(handle, Handle{}, handle, value); }
  bool remove(Handle handle) { return replace(handle, handle, Handle{}, nullptr); }

 private:
  static constexpr std::size_t window = 8;

  struct Slot {
    std::atomic<Handle> handle{};
    Value* value = nullptr;
  };

  bool replace(Handle handle, Handle before, Handle after, Value* value) {
    for (Slot& slot : std::span{slots_}.subspan(hash_of<bits>(handle), window)) {
      if (slot.handle.load(std::memory_order_relaxed) != before) continue;
      slot.value = value;
      slot.handle.store(after, std::memory_order_release);
      return true;
    }
    return false;
  }

  std::array<Slot, (1U << bits) + window> slots_{};
};

}  // namespace tutti::mpi
