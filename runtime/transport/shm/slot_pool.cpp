#include "runtime/transport/shm/slot_pool.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <utility>

namespace tutti::runtime {
namespace {

/// CPUs fetch cache lines in pairs, so two slots never share a pair.
constexpr std::size_t slot_alignment = 128;
constexpr std::size_t block_alignment = 4096;
constexpr std::size_t least_block_bytes = 32 << 10;
/// Twice the private cache of a server's core.
constexpr std::size_t longest_rotation_bytes = std::size_t{2} << 20;
/// What the rotations of all the ranks of a machine may take together.
constexpr std::size_t machine_budget_bytes = std::size_t{128} << 20;
/// Each look at a reader's count is a cache miss, so no block is taken again before so many others.
constexpr std::size_t least_blocks = 4;
/// The pages of a long rotation cost milliseconds, which a process that sends little never wins back. So the
/// rotation stays as short as it can until this much has passed through it.
constexpr std::size_t bytes_before_growing = std::size_t{8} << 20;
/// Blocks whose readers are late are passed over, up to so many for each block that is needed.
constexpr std::size_t most_passed_over = 4;

bool is_done(const SlotPool::Reader& reader) {
  return static_cast<std::int32_t>(__atomic_load_n(reader.consumed, __ATOMIC_ACQUIRE) - reader.done_at) >= 0;
}

bool is_free(const SlotPool::Block& block) {
  return block.readers_to_come == 0 && std::ranges::all_of(block.readers, is_done);
}

/// A link's messages are consumed in order, so only its latest matters.
void note_reader(SlotPool::Block& block, SlotPool::Reader reader) {
  if (!block.readers.empty() && block.readers.back().consumed == reader.consumed) {
    block.readers.back() = reader;
  } else {
    block.readers.push_back(reader);
  }
}

}  // namespace

SlotPool::SlotPool(Arena& arena, std::size_t longest_slot_bytes)
    : arena_(arena),
      block_bytes_(std::max(longest_slot_bytes, least_block_bytes)),
      wanted_blocks_(least_blocks) {}

void SlotPool::fit_to_machine(std::size_t ranks, bool is_crowded) {
  const std::size_t bytes = is_crowded ? 0 : std::min(longest_rotation_bytes, machine_budget_bytes / ranks);
  const std::lock_guard lock(lock_);
  const std::size_t blocks = std::max(bytes / block_bytes_, least_blocks);
  wanted_blocks_ = std::exchange(is_fitted_, true) ? std::min(wanted_blocks_, blocks) : blocks;
}

SlotPool::Slot SlotPool::take(std::size_t bytes, Reader first, std::uint32_t readers_to_come) {
  bytes = (bytes + slot_alignment - 1) / slot_alignment * slot_alignment;
  const std::lock_guard lock(lock_);
  if (bytes > bytes_left_) open_next_block();
  Block& block = rotation_.back();
  note_reader(block, first);
  block.readers_to_come += readers_to_come;
  const std::size_t start = block_bytes_ - bytes_left_;
  bytes_left_ -= bytes;
  return {{block.place.data + start, block.place.offset + start}, &block, readers_to_come};
}

bool SlotPool::add_reader(Slot& slot, Reader reader) {
  const std::lock_guard lock(lock_);
  note_reader(*slot.block, reader);
  --slot.block->readers_to_come;
  return --slot.readers_to_come == 0;
}

void SlotPool::expect_no_more(Slot& slot) {
  const std::lock_guard lock(lock_);
  slot.block->readers_to_come -= std::exchange(slot.readers_to_come, 0);
}

void SlotPool::open_next_block() {
  bytes_left_ = 0;
  const bool has_sent_much = ++blocks_opened_ > bytes_before_growing / block_bytes_;
  if (rotation_.size() < (has_sent_much ? wanted_blocks_ : least_blocks) || !reuse_oldest_block())
    add_block();
  rotation_.back().readers.clear();
  bytes_left_ = block_bytes_;
}

/// Moves the oldest free block to the end of the rotation, if there is one.
bool SlotPool::reuse_oldest_block() {
  for (std::size_t passed_over = 0; passed_over < most_passed_over; ++passed_over) {
    rotation_.splice(rotation_.end(), rotation_, rotation_.begin());
    if (!is_free(rotation_.back())) continue;
    if (rotation_.size() > wanted_blocks_ && is_free(rotation_.front()))
      resting_.splice(resting_.begin(), rotation_, rotation_.begin());
    return true;
  }
  return false;
}

void SlotPool::add_block() {
  if (!resting_.empty()) return rotation_.splice(rotation_.end(), resting_, resting_.begin());
  const Arena::Place place = arena_.extend(block_bytes_, block_alignment);
  // Only a hint, which saves a fault for each page.
  madvise(place.data, block_bytes_, MADV_POPULATE_WRITE);
  rotation_.push_back({place});
}

}  // namespace tutti::runtime
