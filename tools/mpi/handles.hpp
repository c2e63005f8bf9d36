// Hashing of MPI handles, which are pointers in Open MPI and ints in MPICH. No valid handle is zero.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tutti::mpi {

template <int bits, class Handle>
std::size_t hash_of(Handle handle) {
  return static_cast<std::uint32_t>((std::uintptr_t)handle) * 0x9e3779b1U >> (32 - bits);
}

/// Facts about predefined handles. They are never freed, so it is filled once and then read without a lock.
template <class Handle, class Value, int bits>
class ConstantMap {
 public:
  void add(Handle handle, const Value& value) { slots_[place_of(handle)] = {handle, value}; }

  /// `Value{}` for any other handle.
  const Value& operator[](Handle handle) const { return slots_[place_of(handle)].value; }

 private:
  struct Slot {
    Handle handle{};
    Value value{};
  };

  [[nodiscard]] std::size_t place_of(Handle handle) const {
    std::size_t place = hash_of<bits>(handle);
    while (slots_[place].handle != handle && slots_[place].handle != Handle{}) [[unlikely]] {
      place = (place + 1) % slots_.size();
    }
    return place;
  }

  std::array<Slot, std::size_t{1} << bits> slots_{};
};

}  // namespace tutti::mpi
