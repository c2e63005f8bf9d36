#include "runtime/transport/shm/slot_pool.hpp"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <mutex>

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char* file, int line, const volatile void* data,
                                        std::size_t bytes, const char* reason);
#endif

namespace tutti::runtime {
namespace {

/// CPUs fetch cache lines in pairs, so two slots never share a pair.
constexpr std::size_t least_slot_bytes = 128;
constexpr std::size_t most_alignment = 4096;

/// Each look at a reader's count is a cache miss, so a shelf is restocked with several slots at a time.
/// Longer slots come in smaller batches, so that the ones in turn stay in the cache.
std::size_t batch_for(std::size_t slot_bytes) {
  return std::clamp<std::size_t>((32 << 10) / slot_bytes, 4, 32);
}

bool is_done(const SlotPool::Reader& reader) {
  return static_cast<std::int32_t>(__atomic_load_n(reader.consumed, __ATOMIC_ACQUIRE) - reader.done_at) >= 0;
}

}  // namespace

void SlotPool::SpinLock::lock() {
  while (held_.exchange(true, std::memory_order_acquire)) sched_yield();
}

SlotPool::Slot& SlotPool::take(std::size_t bytes, Reader first, std::uint32_t readers_to_come) {
  const auto logarithm = std::bit_width(std::max(bytes, least_slot_bytes) - 1);
  Shelf& shelf = shelves_[logarithm];
  const std::lock_guard lock(lock_);
  if (shelf.free.empty()) restock(shelf, std::size_t{1} << logarithm);
  Slot& slot = *shelf.free.back();
  shelf.free.pop_back();
  shelf.lent.push_back(&slot);
  slot.readers.clear();
  slot.readers.push_back(first);
  slot.readers_to_come = readers_to_come;
  return slot;
}

bool SlotPool::add_reader(Slot& slot, Reader reader) {
  const std::lock_guard lock(lock_);
  slot.readers.push_back(reader);
  return --slot.readers_to_come == 0;
}

void SlotPool::expect_no_more(Slot& slot) {
  const std::lock_guard lock(lock_);
  slot.readers_to_come = 0;
}

/// Takes back the slots that have been read, and makes new ones if those are few. With a quarter as many free
/// as lent, the look at all that are lent costs each message only a few steps.
void SlotPool::restock(Shelf& shelf, std::size_t slot_bytes) {
  std::erase_if(shelf.lent, [&](Slot* slot) {
    if (slot->readers_to_come != 0 || !std::ranges::all_of(slot->readers, is_done)) return false;
    shelf.free.push_back(slot);
    return true;
  });
  while (shelf.free.size() < std::max(batch_for(slot_bytes), shelf.lent.size() / 4)) {
    Slot& slot = slots_.emplace_back(Slot{arena_.extend(slot_bytes, std::min(slot_bytes, most_alignment))});
    slot.readers.reserve(1);
#ifdef __SANITIZE_THREAD__
    // Readers map the arena at other addresses, so TSan can't see the counts that order two uses of a slot.
    AnnotateBenignRaceSized(__FILE__, __LINE__, slot.place.data, slot_bytes,
                            "a slot is ordered by its readers");
#endif
    shelf.free.push_back(&slot);
  }
  // Slots leave from the back, in the order in which they were last used.
  std::ranges::reverse(shelf.free);
  const std::size_t room = std::bit_ceil(shelf.free.size() + shelf.lent.size());
  shelf.free.reserve(room);
  shelf.lent.reserve(room);
}

}  // namespace tutti::runtime
