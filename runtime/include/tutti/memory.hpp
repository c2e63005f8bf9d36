// Memory that stays registered with the RDMA device, so that long messages need no copy.
// Any other memory works too. Any thread may use all of this, with or without a communicator.
#pragma once

#include <cstddef>
#include <memory>
#include <tutti/error.hpp>
#include <vector>

namespace tutti {

/// Aligned to 64 bytes, and not cleared. Throws `Error` with `Cause::resource`.
[[nodiscard]] TUTTI_API void* allocate(std::size_t count, std::size_t element_bytes = 1);
/// Takes null, or what `allocate` returned.
TUTTI_API void deallocate(void* data) noexcept;

/// `allocate`, for standard containers.
template <class T>
struct Allocator {
  static_assert(alignof(T) <= 64);
  using value_type = T;

  Allocator() = default;
  template <class Other>
  constexpr Allocator(const Allocator<Other>&) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) { return static_cast<T*>(tutti::allocate(count, sizeof(T))); }
  void deallocate(T* data, std::size_t) noexcept { tutti::deallocate(data); }
  bool operator==(const Allocator&) const = default;
};

template <class T>
using Vector = std::vector<T, Allocator<T>>;

/// A promise that the application's own memory stays mapped for as long as this handle lives. The memory is
/// registered when a call first needs that. No call on it may be pending when the handle goes.
class TUTTI_API Registration {
 public:
  Registration() = default;
  Registration(void* data, std::size_t bytes);
  /// For input only: no peer can write to it.
  Registration(const void* data, std::size_t bytes);
  template <class Buffer>
    requires requires(Buffer& buffer) { std::data(buffer); }
  explicit Registration(Buffer& buffer)
      : Registration(std::data(buffer), std::size(buffer) * sizeof *std::data(buffer)) {}

  Registration(Registration&&) noexcept = default;
  Registration& operator=(Registration&&) noexcept = default;

 private:
  std::shared_ptr<void> promise_;
};

}  // namespace tutti
