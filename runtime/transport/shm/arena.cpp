#include "runtime/transport/shm/arena.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

/// Few arenas outgrow it, and a thousand such windows still fit under a `ulimit -v` of 20 GiB.
constexpr std::size_t first_window_bytes = std::size_t{8} << 20;
/// The file grows by multiples of this, so that new links seldom cost a system call.
constexpr std::uint64_t growth_bytes = std::uint64_t{1} << 20;

std::uint64_t round_up(std::uint64_t bytes, std::uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

std::span<std::byte> checked_window(void* start, std::size_t bytes) {
  if (start == MAP_FAILED)
    throw system_failure(fmt::format("can't map {} bytes of shared memory", bytes), errno);
  return {static_cast<std::byte*>(start), bytes};
}

Descriptor make_file() {
  Descriptor file = Descriptor::checked(memfd_create("tutti", MFD_CLOEXEC), "can't create shared memory");
  if (fchmod(file.get(), S_IRUSR | S_IWUSR) != 0) throw system_failure("can't protect shared memory", errno);
  return file;
}

}  // namespace

ArenaView::ArenaView(const Descriptor& file, Access access) {
  const int protection = access == Access::write ? PROT_READ | PROT_WRITE : PROT_READ;
  windows_[0] = checked_window(mmap(nullptr, first_window_bytes, protection, MAP_SHARED, file.get(), 0),
                               first_window_bytes);
  // A core dump would fill every hole, and hold the data of every process on the host.
  if (access == Access::read) madvise(windows_[0].data(), first_window_bytes, MADV_DONTDUMP);
}

ArenaView::~ArenaView() {
  for (const std::span<std::byte> window : windows()) munmap(window.data(), window.size());
}

std::span<std::byte> ArenaView::reach(std::uint64_t bytes) {
  if (const std::span<std::byte> widest = windows().back(); bytes <= widest.size()) return widest;
  const std::lock_guard lock(widening_);
  const std::size_t count = windows().size();
  if (bytes <= windows_[count - 1].size()) return windows_[count - 1];
  // With an old length of 0, mremap maps the same file once more, and needs no descriptor for that.
  const std::size_t width = std::bit_ceil(bytes);
  windows_[count] = checked_window(mremap(windows_[0].data(), 0, width, MREMAP_MAYMOVE), width);
  window_count_.store(count + 1, std::memory_order_release);
  return windows_[count];
}

std::optional<std::uint64_t> ArenaView::offset_of(const void* address) const {
  for (const std::span<std::byte> window : windows()) {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(window.data());
    if (offset < window.size()) return offset;
  }
  return std::nullopt;
}

void ArenaView::make_private(const Descriptor& file) {
  for (const std::span<std::byte> window : windows()) {
    static_cast<void>(mmap(window.data(), window.size(), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file.get(), 0));
  }
}

Arena::Arena() : file_(make_file()), view_(file_, ArenaView::Access::write) {}

Arena::Place Arena::extend(std::size_t bytes, std::size_t alignment) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t offset = round_up(used_, alignment);
  std::byte* const data = view_.at(offset, bytes);
  if (offset + bytes > file_bytes_) {
    const std::uint64_t longer = std::min(round_up(offset + bytes, growth_bytes), longest_file());
    if (longer < offset + bytes) require_room_in_file(offset + bytes, "shared memory");
    while (ftruncate(file_.get(), static_cast<off_t>(longer)) != 0) {
      if (const int error = errno; error != EINTR)
        throw system_failure(fmt::format("can't grow shared memory to {} bytes", longer), error);
    }
    file_bytes_ = longer;
  }
  used_ = offset + bytes;
  return {data, offset};
}

}  // namespace tutti::runtime
