#include "runtime/base/stable_memory.hpp"

#include <mutex>

namespace tutti::runtime {
namespace {

struct Handles {
  std::mutex mutex;
  std::multimap<const std::byte*, StableMemory*> by_start;
};

/// Never destroyed, since a static buffer may outlive any other static.
Handles& handles() {
  static auto* const instance = new Handles;
  return *instance;
}

}  // namespace

StableMemory::StableMemory(const void* data, std::size_t bytes, bool writable)
    : data_(static_cast<std::byte*>(const_cast<void*>(data))), bytes_(bytes), writable_(writable) {
  const std::lock_guard lock(handles().mutex);
  handles().by_start.emplace(data_, this);
}

StableMemory::~StableMemory() {
  const std::lock_guard lock(handles().mutex);
  auto entry = handles().by_start.lower_bound(data_);
  while (entry->second != this) ++entry;
  handles().by_start.erase(entry);
}

std::shared_ptr<void> StableMemory::find(const void* device, const std::byte* data, std::size_t bytes,
                                         bool writing, const Register& make) {
  const std::lock_guard lock(handles().mutex);
  for (auto entry = handles().by_start.upper_bound(data); entry != handles().by_start.begin();) {
    StableMemory& handle = *(--entry)->second;
    if (data + bytes > handle.data_ + handle.bytes_ || (writing && !handle.writable_)) continue;
    const auto [registration, is_new] = handle.registrations_.try_emplace(device);
    if (is_new) registration->second = make(handle.data_, handle.bytes_, handle.writable_);
    if (registration->second) return registration->second;
  }
  return nullptr;
}

}  // namespace tutti::runtime
