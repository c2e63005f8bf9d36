#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <tutti/memory.hpp>
#include <unordered_map>

#include "compiler/base/process_mutex.hpp"
#include "runtime/base/stable_memory.hpp"
#include "runtime/transport/shm/heap.hpp"

namespace tutti {
namespace {

using runtime::SharedHeap;
using runtime::StableMemory;

constexpr std::size_t alignment = 64;

/// The memory of one allocation.
class Block {
 public:
  explicit Block(std::size_t bytes) : bytes_(std::max<std::size_t>(bytes, 1)) {
    if (bytes_ >= SharedHeap::least_read_bytes) {
      heap_ = SharedHeap::of_process();
      data_ = heap_->allocate(bytes_);
    } else if (posix_memalign(&data_, alignment, bytes_) != 0) {
      throw std::bad_alloc();
    }
  }
  ~Block() { heap_ ? heap_->deallocate(static_cast<std::byte*>(data_), bytes_) : std::free(data_); }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  std::size_t bytes_;
  std::shared_ptr<SharedHeap> heap_;  ///< Null if it is too short for any peer to read it in place.
  void* data_ = nullptr;
};

/// It is kept apart from the data, whose pages a forked child may see its parent change.
struct Allocation {
  explicit Allocation(std::size_t bytes) : block(bytes), promise(block.data(), bytes, true) {}

  Block block;
  StableMemory promise;
};

compiler::ProcessMutex allocations_mutex;

/// By address. Never destroyed, since a static buffer may outlive any other static.
auto& allocations() {
  static auto& all = *new std::unordered_map<void*, std::unique_ptr<Allocation>>;
  return all;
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
  try {
    auto allocation = std::make_unique<Allocation>(bytes);
    void* const data = allocation->block.data();
    const std::lock_guard lock(allocations_mutex);
    allocations()[data].swap(allocation);
    return data;
  } catch (const Error& error) {
    throw out_of_memory(fmt::format(": {}", error.what()));
  } catch (const std::bad_alloc&) {
    throw out_of_memory("");
  }
}

void deallocate(void* data) noexcept {
  std::unique_lock lock(allocations_mutex);
  const auto allocation = allocations().extract(data);
  lock.unlock();
}

Registration::Registration(void* data, std::size_t bytes) : promise_(promise_for(data, bytes, true)) {}
Registration::Registration(const void* data, std::size_t bytes) : promise_(promise_for(data, bytes, false)) {}

}  // namespace tutti
