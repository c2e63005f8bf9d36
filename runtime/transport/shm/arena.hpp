// An arena: a sparse file with no name that one process fills and the others on its host map. It takes no
// room in /dev/shm, and goes away with the last process that has it. Processes name places in it by their
// offsets.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// A process's mappings of one arena. As the arena grows, it is mapped again from its start, in a window at
/// least twice as wide. The earlier windows stay, so that no address ever goes stale. Thread-safe.
class ArenaView {
 public:
  enum class Access : std::uint8_t { read, write };

  /// It does not keep the descriptor.
  ArenaView(const Descriptor& file, Access access);
  ~ArenaView();
  ArenaView(const ArenaView&) = delete;
  ArenaView& operator=(const ArenaView&) = delete;

  /// A window on the first `bytes` at least. Throws if the process has no addresses left for one.
  std::span<std::byte> reach(std::uint64_t bytes);
  std::byte* at(std::uint64_t offset, std::size_t bytes) { return reach(offset + bytes).data() + offset; }

  /// Nothing if the address is not in the arena.
  [[nodiscard]] std::optional<std::uint64_t> offset_of(const void* address) const;

  /// From now on, what this process writes is its own, as in any other memory after a fork.
  void make_private(const Descriptor& file);

 private:
  [[nodiscard]] std::span<const std::span<std::byte>> windows() const {
    return {windows_.data(), window_count_.load(std::memory_order_acquire)};
  }

  std::mutex widening_;
  std::array<std::span<std::byte>, 64> windows_;
  std::atomic<std::size_t> window_count_{1};
};

/// The owner's side. Thread-safe.
class Arena {
 public:
  struct Place {
    std::byte* data;
    std::uint64_t offset;
  };

  Arena();

  /// Zeroed bytes that were never handed out before. They cost memory only once they are touched.
  Place extend(std::size_t bytes, std::size_t alignment);

  [[nodiscard]] const Descriptor& file() const { return file_; }
  ArenaView& view() { return view_; }
  [[nodiscard]] const ArenaView& view() const { return view_; }

 private:
  Descriptor file_;
  ArenaView view_;
  std::mutex mutex_;
  std::uint64_t used_ = 0;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace tutti::runtime
