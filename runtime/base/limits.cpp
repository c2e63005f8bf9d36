#include "runtime/base/limits.hpp"

#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <vector>

namespace tutti::runtime {
namespace {

/// Below this number no usual limit is near, so a small job never asks for its limit.
constexpr int few_descriptors = 192;

rlimit limit_on(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(static_cast<decltype(RLIMIT_NOFILE)>(resource), &limit);
  return limit;
}

}  // namespace

bool is_passing(int error) {
  return error == EAGAIN || error == EINTR || error == EMFILE || error == ENFILE || error == ENOMEM ||
         error == ENOBUFS;
}

void throw_system_failure(std::string_view what, int error) {
  if (error == EMFILE) raise_descriptor_limit();
  if (is_passing(error)) throw Shortage(system_failure(what, error));
  throw system_failure(what, error);
}

void raise_descriptor_limit() {
  rlimit limit = limit_on(RLIMIT_NOFILE);
  if (limit.rlim_cur >= limit.rlim_max) return;
  limit.rlim_cur = std::min(limit.rlim_max, std::max<rlim_t>(2 * limit.rlim_cur, few_descriptors));
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::uint64_t most_descriptors() { return limit_on(RLIMIT_NOFILE).rlim_max; }

void keep_room_above(int descriptor) {
  if (descriptor >= few_descriptors &&
      static_cast<rlim_t>(descriptor) >= limit_on(RLIMIT_NOFILE).rlim_cur / 4 * 3)
    raise_descriptor_limit();
}

void require_spare_descriptors(int count, std::string_view purpose) {
  const std::string what = fmt::format("there is no descriptor {}", purpose);
  std::vector<Descriptor> spare(static_cast<std::size_t>(count));
  for (Descriptor& descriptor : spare) descriptor = Descriptor::checked(eventfd(0, EFD_CLOEXEC), what);
}

std::uint64_t longest_file() { return limit_on(RLIMIT_FSIZE).rlim_cur; }

void require_room_in_file(std::uint64_t bytes, std::string_view what) {
  if (bytes <= longest_file()) return;
  throw Error(
      Cause::resource,
      fmt::format("{} of {} bytes is over the limit on files; raise it with `ulimit -f`", what, bytes));
}

bool has_room_for(std::size_t bytes) {
  void* room =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

}  // namespace tutti::runtime
