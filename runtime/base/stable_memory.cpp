#include "runtime/base/stable_memory.hpp"

#include <algorithm>

#include "compiler/base/process_mutex.hpp"

namespace tutti::runtime {
namespace {

compiler::ProcessMutex handles_mutex;

struct Handles {
  std::multimap<const std::byte*, StableMemory*> by_start;
  std::size_t longest = 0;  ///< Bounds how far back a search must go.
};

/// Never destroyed, since a static buffer may outlive any other static.
Handles& handles() {
  static auto* const instance = new Handles;
  return *instance;
}

}  // namespace

StableMemory::StableMemory(const void* data, std::size_t bytes, bool writable)
    : data_(static_cast<std::byte*>(const_cast<void*>(data))), bytes_(bytes), writable_(writable) {
  const std::lock_guard lock(handles_mutex);
  handles().by_start.emplace(data_, this);
  handles().longest = std::max(handles().longest, bytes);
}

StableMemory::~StableMemory() {
  const std::lock_guard lock(handles_mutex);
  auto entry = handles().by_start.lower_bound(data_);
  while (entry->second != this) ++entry;
  handles().by_start.erase(entry);
}

std::shared_ptr<void> StableMemory::registered(const void* device, bool writing, const Register& make) {
  Registration& known = registrations_[device];
  if (known.region && (known.lets_write || !writing)) return known.region;
  bool& refused = known.refused[writing ? 1 : 0];
  if (refused) return nullptr;
  // The old one goes first, since pages count against the limit once for each registration.
  known.region.reset();
  known.region = make(data_, bytes_);
  known.lets_write = writing;
  refused = !known.region;
  return known.region;
}

std::shared_ptr<void> StableMemory::find(const void* device, const std::byte* data, std::size_t bytes,
                                         bool writing, const Register& make) {
  const std::lock_guard lock(handles_mutex);
  for (auto entry = handles().by_start.upper_bound(data); entry != handles().by_start.begin();) {
    StableMemory& handle = *(--entry)->second;
    if (static_cast<std::size_t>(data - handle.data_) >= handles().longest) break;
    if (data + bytes > handle.data_ + handle.bytes_ || (writing && !handle.writable_)) continue;
    if (std::shared_ptr<void> region = handle.registered(device, writing, make)) return region;
  }
  return nullptr;
}

void StableMemory::forget(const void* device) {
  const std::lock_guard lock(handles_mutex);
  for (const auto& [start, handle] : handles().by_start) handle->registrations_.erase(device);
}

}  // namespace tutti::runtime
