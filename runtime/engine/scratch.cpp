#include "runtime/engine/scratch.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tutti::runtime {
namespace {

/// A call with more scratch than this takes long enough not to notice the pool's lock.
constexpr std::uint64_t most_own_bytes = 256 << 10;
/// The pool never gives back its last few blocks, up to this many bytes.
constexpr std::size_t always_kept_bytes = std::size_t{8} << 20;
/// A block that served far shorter calls would never expire.
constexpr std::size_t most_oversize = 4;
/// After a group's first long call, nothing tells that another will follow.
constexpr std::uint64_t least_calls_kept = 8;
/// With more calls than this between two long ones, faulting the pages in again is a small share of the time.
constexpr std::uint64_t longest_gap = std::uint64_t{1} << 17;

/// Up to an eighth more, so that calls which grow little by little don't each need a new block.
std::size_t rounded_up(std::size_t bytes) {
  const std::size_t unit = std::bit_floor(bytes) / 8;
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

std::unique_ptr<ScratchPool::Block> ScratchPool::borrow(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto fitting = std::ranges::find_if(kept_, [&](const std::unique_ptr<Block>& block) {
    return block->memory.size() >= bytes && block->memory.size() / most_oversize <= bytes;
  });
  if (fitting == kept_.end()) {
    // The new block will serve the calls that these did.
    std::erase_if(kept_, [&](const std::unique_ptr<Block>& block) {
      const bool is_outgrown = block->memory.size() < bytes && block->memory.size() >= bytes / 2;
      if (is_outgrown) kept_bytes_ -= block->memory.size();
      return is_outgrown;
    });
    return std::make_unique<Block>(rounded_up(bytes));
  }
  std::unique_ptr<Block> block = std::move(*fitting);
  kept_.erase(fitting);
  kept_bytes_ -= block->memory.size();
  return block;
}

void ScratchPool::give_back(std::unique_ptr<Block> block, std::uint64_t kept_for_calls) {
  const std::lock_guard lock(mutex_);
  block->expires_at = std::max(block->expires_at, calls() + kept_for_calls);
  kept_bytes_ += kept_.emplace_back(std::move(block))->memory.size();
  // Counting goes on after the blocks have expired, so that a group can learn its gap.
  if (kept_bytes_ > always_kept_bytes) counts_until_ = calls() + 4 * longest_gap;
  plan_next_expiry();
}

void ScratchPool::drop_expired() {
  const std::lock_guard lock(mutex_);
  std::ranges::sort(kept_, std::ranges::greater{}, [](const auto& block) { return block->memory.size(); });
  std::erase_if(kept_, [&](const std::unique_ptr<Block>& block) {
    const bool goes = kept_bytes_ > always_kept_bytes && block->expires_at <= calls();
    if (goes) kept_bytes_ -= block->memory.size();
    return goes;
  });
  plan_next_expiry();
}

void ScratchPool::plan_next_expiry() {
  std::uint64_t next = ~std::uint64_t{0};
  if (kept_bytes_ > always_kept_bytes) {
    for (const std::unique_ptr<Block>& block : kept_) next = std::min(next, block->expires_at);
  }
  next_expiry_.store(next, std::memory_order_relaxed);
}

Scratch::Own::Own(std::size_t bytes)
    : lines(std::make_unique_for_overwrite<CacheLine[]>(bytes / sizeof(CacheLine))),
      promise(lines.get(), bytes, true) {}

std::byte* Scratch::get_more(std::uint64_t bytes) {
  if (bytes <= most_own_bytes) {
    const std::size_t room = std::bit_ceil(std::max(bytes, sizeof(Own::CacheLine)));
    own_ = std::make_unique<Own>(room);
    own_bytes_ = room;
    return own_data_ = own_->lines[0].bytes;
  }
  if (gave_back_at_) {
    // A burst of long calls does not make the group forget the gap between bursts at once.
    const std::uint64_t gap = pool_->calls() - *gave_back_at_;
    usual_gap_ = gap > longest_gap ? 0 : std::max(gap, usual_gap_ - usual_gap_ / 16);
  }
  borrowed_ = pool_->borrow(bytes);
  return borrowed_->memory.data();
}

void Scratch::give_back() {
  gave_back_at_ = pool_->calls();
  pool_->give_back(std::move(borrowed_), std::max(least_calls_kept, 2 * usual_gap_));
}

}  // namespace tutti::runtime
