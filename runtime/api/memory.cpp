#include <fmt/format.h>

#include <cstdlib>
#include <new>
#include <tutti/memory.hpp>

#include "runtime/base/stable_memory.hpp"

namespace tutti {
namespace {

using runtime::StableMemory;

/// Stands before the data of each allocation.
struct alignas(64) Header {
  StableMemory promise;
};

std::shared_ptr<void> promise_for(const void* data, std::size_t bytes, bool writable) {
  if (bytes == 0) return nullptr;
  if (data == nullptr || bytes > ~reinterpret_cast<std::uintptr_t>(data))
    throw Error(Cause::argument, fmt::format("can't register {} bytes at address {}", bytes, data));
  return std::make_shared<StableMemory>(data, bytes, writable);
}

}  // namespace

void* allocate(std::size_t count, std::size_t element_bytes) {
  std::size_t bytes = 0;
  void* block = nullptr;
  if (__builtin_mul_overflow(count, element_bytes, &bytes) || bytes > PTRDIFF_MAX - sizeof(Header) ||
      posix_memalign(&block, alignof(Header), sizeof(Header) + bytes) != 0) {
    throw Error(Cause::resource,
                fmt::format("out of memory for {} elements of {} bytes", count, element_bytes));
  }
  std::unique_ptr<void, void (*)(void*)> owner{block, std::free};
  new (block) Header{{static_cast<Header*>(block) + 1, bytes, true}};
  return static_cast<Header*>(owner.release()) + 1;
}

void deallocate(void* data) noexcept {
  if (data == nullptr) return;
  Header* header = static_cast<Header*>(data) - 1;
  header->~Header();
  std::free(header);
}

Registration::Registration(void* data, std::size_t bytes) : promise_(promise_for(data, bytes, true)) {}
Registration::Registration(const void* data, std::size_t bytes) : promise_(promise_for(data, bytes, false)) {}

}  // namespace tutti
