#include <fmt/format.h>

#include <cstdlib>
#include <new>
#include <tutti/memory.hpp>

#include "runtime/base/stable_memory.hpp"
#include "runtime/transport/shm/heap.hpp"

namespace tutti {
namespace {

using runtime::SharedHeap;
using runtime::StableMemory;

/// Stands before the data of each allocation.
struct alignas(64) Header {
  StableMemory promise;
  std::shared_ptr<SharedHeap>
      heap;  ///< Null for a buffer that is too short for any peer to read it in place.
  std::size_t block_bytes;
};

void free_block(void* block, std::size_t bytes, SharedHeap* heap) {
  if (heap == nullptr) return std::free(block);
  heap->deallocate(static_cast<std::byte*>(block), bytes);
}

std::shared_ptr<void> promise_for(const void* data, std::size_t bytes, bool writable) {
  if (bytes == 0) return nullptr;
  if (data == nullptr || bytes > ~reinterpret_cast<std::uintptr_t>(data))
    throw Error(Cause::argument, fmt::format("can't register {} bytes at address {}", bytes, data));
  return std::make_shared<StableMemory>(data, bytes, writable);
}

}  // namespace

void* allocate(std::size_t count, std::size_t element_bytes) {
  std::size_t bytes = 0;
  const auto out_of_memory = [&](std::string_view why) {
    return Error(Cause::resource,
                 fmt::format("out of memory for {} elements of {} bytes{}", count, element_bytes, why));
  };
  if (__builtin_mul_overflow(count, element_bytes, &bytes) || bytes > PTRDIFF_MAX / 2)
    throw out_of_memory("");
  const std::size_t block_bytes = sizeof(Header) + bytes;
  void* block = nullptr;
  std::shared_ptr<SharedHeap> heap;
  if (bytes < SharedHeap::least_read_bytes) {
    if (posix_memalign(&block, alignof(Header), block_bytes) != 0) throw out_of_memory("");
  } else {
    try {
      heap = SharedHeap::of_process();
      block = heap->allocate(block_bytes);
    } catch (const Error& error) {
      throw out_of_memory(fmt::format(": {}", error.what()));
    }
  }
  try {
    return new (block) Header{{static_cast<Header*>(block) + 1, bytes, true}, heap, block_bytes} + 1;
  } catch (const std::bad_alloc&) {
    free_block(block, block_bytes, heap.get());
    throw out_of_memory("");
  }
}

void deallocate(void* data) noexcept {
  if (data == nullptr) return;
  Header* header = static_cast<Header*>(data) - 1;
  const std::shared_ptr<SharedHeap> heap = std::move(header->heap);
  const std::size_t block_bytes = header->block_bytes;
  header->~Header();
  free_block(header, block_bytes, heap.get());
}

Registration::Registration(void* data, std::size_t bytes) : promise_(promise_for(data, bytes, true)) {}
Registration::Registration(const void* data, std::size_t bytes) : promise_(promise_for(data, bytes, false)) {}

}  // namespace tutti
