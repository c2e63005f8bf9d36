#include "runtime/bindings/mpi/packed_copy.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <tutti/memory.hpp>
#include <utility>

namespace tutti::mpi {
namespace {

constexpr std::size_t longest_spare = 256 << 10;

struct Spare {
  void* data = nullptr;  ///< Null, with no bytes, in a place that holds none.
  std::size_t bytes = 0;
};

constinit std::mutex spares_mutex;
/// Enough for the inputs and outputs of a few calls that are pending together.
constinit std::array<Spare, 8> spares;

/// The shortest that is long enough, if there is one.
Spare take_spare(std::size_t bytes) {
  const std::lock_guard lock(spares_mutex);
  Spare* best = nullptr;
  for (Spare& spare : spares) {
    if (spare.bytes >= bytes && (best == nullptr || spare.bytes < best->bytes)) best = &spare;
  }
  return best == nullptr ? Spare{} : std::exchange(*best, {});
}

/// A long copy serves short calls too, so this returns the shortest of them all, which is not kept.
Spare keep_spare(Spare offered) {
  const std::lock_guard lock(spares_mutex);
  Spare& shortest = *std::ranges::min_element(spares, {}, &Spare::bytes);
  return shortest.bytes < offered.bytes ? std::exchange(shortest, offered) : offered;
}

}  // namespace

void* PackedCopy::reserve(std::size_t bytes) {
  if (bytes <= bytes_) return data_;
  release();
  const Spare spare = take_spare(bytes);
  data_ = spare.data != nullptr ? spare.data : allocate(bytes);
  bytes_ = std::max(bytes, spare.bytes);
  return data_;
}

void PackedCopy::release() noexcept {
  if (data_ == nullptr) return;
  Spare unwanted{std::exchange(data_, nullptr), std::exchange(bytes_, 0)};
  if (unwanted.bytes <= longest_spare) unwanted = keep_spare(unwanted);
  if (unwanted.data != nullptr) deallocate(unwanted.data);
}

void free_spare_copies() {
  while (void* data = take_spare(1).data) deallocate(data);
}

}  // namespace tutti::mpi
