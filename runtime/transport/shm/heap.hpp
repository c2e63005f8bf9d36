// The arena from which `tutti::allocate` takes long buffers. The other processes on the host map it for
// reading, so a message whose source lies in it needs no copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/transport/shm/arena.hpp"

namespace tutti::runtime {

/// Thread-safe.
class SharedHeap {
 public:
  /// A shorter message is copied whatever its source, which lets its sender go on at once.
  static constexpr std::size_t least_read_bytes = 32 << 10;

  /// A process has one, for as long as anybody holds it. A forked child gets a new one.
  static std::shared_ptr<SharedHeap> of_process();

  /// Whole pages. Throws `Error` with `Cause::resource`.
  std::byte* allocate(std::size_t bytes);
  void deallocate(std::byte* data, std::size_t bytes) noexcept;

  [[nodiscard]] const Descriptor& file() const { return arena_.file(); }
  [[nodiscard]] std::optional<std::uint64_t> offset_of(const void* address) const {
    return arena_.view().offset_of(address);
  }

 private:
  struct Block {
    std::byte* data;
    std::size_t bytes;
  };

  static void after_fork_in_child();
  void give_back(Block block);

  Arena arena_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::size_t> holes_;  ///< The length of each free run, by its offset.
  std::deque<Block> kept_;                      ///< Freed lately, with their pages; the oldest first.
  std::size_t kept_bytes_ = 0;
  bool inherited_ = false;  ///< This is a forked child, and the arena is its parent's.
};

}  // namespace tutti::runtime
