// TSan knows memory by its address. Ranks that are threads map each other's arenas anew, which would hide
// from it all that they say to each other there. So in its build the linker sends Tutti's calls for mappings
// here, where each arena is mapped once, and widely enough for any window on it.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

extern "C" {
void* __real_mmap(void* address, std::size_t bytes, int protection, int flags, int file, off_t offset);
int __real_munmap(void* address, std::size_t bytes);
}

namespace {

constexpr std::size_t widest_window = std::size_t{128} << 20;

struct SharedFile {
  ino_t inode;
  void* address;
  int windows;
};

std::mutex mutex;
std::vector<SharedFile> files;

/// Compiled code is not instrumented, so TSan would see the copies that it makes but not what orders them.
[[maybe_unused]] const bool interprets = tutti::testing::shared_memory_needs_interpreter = true;

}  // namespace

extern "C" void* __wrap_mmap(void* address, std::size_t bytes, int protection, int flags, int file,
                             off_t offset) {
  struct stat status{};
  if (flags != MAP_SHARED || fstat(file, &status) != 0)
    return __real_mmap(address, bytes, protection, flags, file, offset);
  const std::lock_guard lock(mutex);
  auto known = std::ranges::find(files, status.st_ino, &SharedFile::inode);
  if (known == files.end()) {
    void* const mapped = __real_mmap(nullptr, widest_window, PROT_READ | PROT_WRITE, flags, file, 0);
    if (mapped == MAP_FAILED) return mapped;
    known = files.insert(known, {status.st_ino, mapped, 0});
  }
  ++known->windows;
  return known->address;
}

/// Tutti calls it only for a wider window on an arena.
extern "C" void* __wrap_mremap(void* address, std::size_t /*old_bytes*/, std::size_t bytes, int /*flags*/) {
  const std::lock_guard lock(mutex);
  const auto known = std::ranges::find(files, address, &SharedFile::address);
  if (known == files.end() || bytes > widest_window) std::abort();
  ++known->windows;
  return address;
}

extern "C" int __wrap_munmap(void* address, std::size_t bytes) {
  const std::lock_guard lock(mutex);
  const auto known = std::ranges::find(files, address, &SharedFile::address);
  if (known == files.end()) return __real_munmap(address, bytes);
  if (--known->windows != 0) return 0;
  files.erase(known);
  return __real_munmap(address, widest_window);
}

namespace tutti::testing {

TEST_CASE("both ends of a link see its rings at one address") {
  std::array<const void*, 2> sent_on{};
  std::array<const void*, 2> received_on{};
  expect_success({}, [&](Communicator& group) {
    TestCall(group, schedule("alltoall/direct"), {}).run();
    for (const engine::Operation& operation : Internals::last_program(group).operations()) {
      if (operation.port == nullptr) continue;
      sent_on[group.rank()] = operation.port->shm.out_lines;
      received_on[1 - group.rank()] = operation.port->shm.in_lines;
    }
  });
  CHECK(sent_on[0] != nullptr);
  CHECK(sent_on == received_on);
}

}  // namespace tutti::testing
