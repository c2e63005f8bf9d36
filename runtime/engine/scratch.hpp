// The memory in which a call keeps its scratch blocks and its spills. A group has a little of its own. A call
// that needs more borrows it from its process, which gives it back to the system once short calls have taken
// over.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/base/stable_memory.hpp"
#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// Thread-safe. It tells time by counting calls, since a short call must not read the clock.
class ScratchPool {
 public:
  struct Block {
    explicit Block(std::size_t bytes) : memory(bytes), promise(memory.data(), bytes, true) {}

    Mapping memory;
    StableMemory promise;
    std::uint64_t expires_at = 0;
  };

  std::unique_ptr<Block> borrow(std::size_t bytes);
  /// It is kept for the next borrower during at least so many calls.
  void give_back(std::unique_ptr<Block> block, std::uint64_t kept_for_calls);

  /// Calls are counted only for a while after much memory came back. Threads may lose each other's counts.
  void count_call() {
    const std::uint64_t count = calls() + 1;
    if (count > counts_until_.load(std::memory_order_relaxed)) [[likely]]
      return;
    calls_.store(count, std::memory_order_relaxed);
    if (count >= next_expiry_.load(std::memory_order_relaxed)) drop_expired();
  }
  [[nodiscard]] std::uint64_t calls() const { return calls_.load(std::memory_order_relaxed); }

 private:
  void drop_expired();
  void plan_next_expiry();

  std::atomic<std::uint64_t> calls_{0};
  std::atomic<std::uint64_t> counts_until_{0};
  std::atomic<std::uint64_t> next_expiry_{0};
  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> kept_;
  std::size_t kept_bytes_ = 0;
};

/// One group's.
class Scratch {
 public:
  explicit Scratch(ScratchPool& pool) : pool_(&pool) {}

  /// Memory for a call that starts, until `end_call`. Throws if there is none.
  std::byte* begin_call(std::uint64_t bytes) {
    pool_->count_call();
    return bytes <= own_bytes_ ? own_data_ : get_more(bytes);
  }

  void end_call() {
    if (borrowed_) [[unlikely]]
      give_back();
  }

  /// Frees all that it holds.
  void release() { *this = Scratch(*pool_); }

 private:
  struct Own {
    struct alignas(64) CacheLine {
      std::byte bytes[64];
    };
    explicit Own(std::size_t bytes);

    std::unique_ptr<CacheLine[]> lines;
    StableMemory promise;
  };

  std::byte* get_more(std::uint64_t bytes);
  void give_back();

  ScratchPool* pool_;
  std::byte* own_data_ = nullptr;
  std::uint64_t own_bytes_ = 0;
  std::unique_ptr<ScratchPool::Block> borrowed_;
  std::unique_ptr<Own> own_;
  std::optional<std::uint64_t> gave_back_at_;
  std::uint64_t usual_gap_ = 0;  ///< The calls that the process makes between two of this group's long ones.
};

}  // namespace tutti::runtime
