// Hashing of MPI handles, which are pointers in Open MPI and ints in MPICH. No valid handle is zero.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>

namespace tutti::mpi {

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

template <int bits, class Handle>
std::size_t hash_of(Handle handle, std::uint64_t multiplier = golden_ratio) {
  return (std::uintptr_t)handle * multiplier >> (64 - bits);
}

/// Facts about predefined handles. They are never freed, so it is filled once and then read without a lock.
template <class Handle, class Value, int bits>
class ConstantMap {
 public:
  /// Tries multipliers until no two handles share a slot, so that a look-up has no loop. That takes some
  /// dozens of tries if there are 8 slots for each handle.
  void fill(const std::map<Handle, Value>& entries) {
    for (multiplier_ = golden_ratio; !try_to_fill(entries);) multiplier_ *= golden_ratio;
  }

  /// Null for any other handle.
  [[nodiscard]] const Value* find(Handle handle) const {
    const Slot& slot = slots_[hash_of<bits>(handle, multiplier_)];
    return slot.handle == handle ? &slot.value : nullptr;
  }

  /// `Value{}` for any other handle.
  Value operator[](Handle handle) const {
    const Value* value = find(handle);
    return value == nullptr ? Value{} : *value;
  }

 private:
  struct Slot {
    Handle handle{};
    Value value{};
  };

  bool try_to_fill(const std::map<Handle, Value>& entries) {
    slots_.fill({});
    for (const auto& [handle, value] : entries) {
      Slot& slot = slots_[hash_of<bits>(handle, multiplier_)];
      if (slot.handle != Handle{}) return false;
      slot = {handle, value};
    }
    return true;
  }

  std::array<Slot, std::size_t{1} << bits> slots_{};
  std::uint64_t multiplier_ = 0;
};

}  // namespace tutti::mpi
