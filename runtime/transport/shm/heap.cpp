#include "runtime/transport/shm/heap.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <new>

namespace tutti::runtime {
namespace {

/// Freed blocks keep up to this many bytes of pages, so that allocating in a loop costs no page faults.
constexpr std::size_t most_kept_bytes = std::size_t{16} << 20;

struct Current {
  std::mutex mutex;
  std::weak_ptr<SharedHeap> heap;
};

/// Never destroyed, since a static buffer may outlive any other static.
Current& current() {
  static auto* const instance = new Current;
  return *instance;
}

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }
std::size_t whole_pages(std::size_t bytes) {
  return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

/// The kernel makes this check for ordinary memory. A sparse file would fail only when it is touched.
void check_that_it_could_fit(std::size_t bytes) {
  struct sysinfo machine{};
  if (sysinfo(&machine) != 0 || bytes / machine.mem_unit <= machine.totalram + machine.totalswap) return;
  throw Error(Cause::resource, "that is more than this machine has");
}

}  // namespace

std::shared_ptr<SharedHeap> SharedHeap::of_process() {
  [[maybe_unused]] static const bool hooked =
      pthread_atfork([] { current().mutex.lock(); }, [] { current().mutex.unlock(); }, after_fork_in_child) ==
      0;
  const std::lock_guard lock(current().mutex);
  std::shared_ptr<SharedHeap> heap = current().heap.lock();
  if (!heap) current().heap = heap = std::make_shared<SharedHeap>();
  return heap;
}

void SharedHeap::after_fork_in_child() {
  if (const std::shared_ptr<SharedHeap> heap = current().heap.lock()) {
    heap->arena_.view().make_private(heap->file());
    heap->inherited_ = true;
  }
  current().heap.reset();
  current().mutex.unlock();
}

std::byte* SharedHeap::allocate(std::size_t bytes) {
  bytes = whole_pages(bytes);
  const std::lock_guard lock(mutex_);
  if (const auto kept = std::ranges::find(kept_, bytes, &Block::bytes); kept != kept_.end()) {
    std::byte* const data = kept->data;
    kept_.erase(kept);
    kept_bytes_ -= bytes;
    return data;
  }
  const auto hole = std::ranges::find_if(holes_, [&](const auto& run) { return run.second >= bytes; });
  if (hole == holes_.end()) {
    check_that_it_could_fit(bytes);
    return arena_.extend(bytes, page_bytes()).data;
  }
  // The block is cut from the hole's end, so that the hole keeps its offset.
  hole->second -= bytes;
  const std::uint64_t offset = hole->first + hole->second;
  if (hole->second == 0) holes_.erase(hole);
  return arena_.view().at(offset, bytes);
}

void SharedHeap::deallocate(std::byte* data, std::size_t bytes) noexcept try {
  if (inherited_) return;
  const Block block{data, whole_pages(bytes)};
  const std::lock_guard lock(mutex_);
  if (block.bytes > most_kept_bytes) return give_back(block);
  kept_.push_back(block);
  kept_bytes_ += block.bytes;
  while (kept_bytes_ > most_kept_bytes) {
    const Block oldest = kept_.front();
    kept_.pop_front();
    kept_bytes_ -= oldest.bytes;
    give_back(oldest);
  }
} catch (const std::bad_alloc&) {
  // There is no memory for the record of a free block, so the block stays out of use.
  return;
}

/// Frees the block's pages, and joins it to the holes on either side.
void SharedHeap::give_back(Block block) {
  madvise(block.data, block.bytes, MADV_REMOVE);
  auto hole = holes_.emplace(offset_of(block.data).value_or(0), block.bytes).first;
  if (hole != holes_.begin()) --hole;
  for (int joins = 0; joins < 2 && std::next(hole) != holes_.end(); ++joins) {
    const auto next = std::next(hole);
    if (hole->first + hole->second == next->first) {
      hole->second += next->second;
      holes_.erase(next);
    } else {
      hole = next;
    }
  }
}

}  // namespace tutti::runtime
