#include "runtime/base/system.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "runtime/base/limits.hpp"
#include "runtime/base/signals.hpp"

namespace tutti::runtime {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

std::byte* map(std::size_t bytes, int flags, int file) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
  if (const int error = errno; data == MAP_FAILED)
    throw system_failure(fmt::format("can't map {} bytes of memory", bytes), error);
  return static_cast<std::byte*>(data);
}

}  // namespace

Error system_failure(std::string_view what, int error) {
  std::string message = fmt::format("{}: {}", what, std::generic_category().message(error));
  if (rlimit limit{}; error == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    message += fmt::format(" (the limit is {}; raise it with `ulimit -n`)", limit.rlim_cur);
  }
  const bool exhausted = error == ENOMEM || error == EMFILE || error == ENFILE || error == ENOSPC ||
                         error == ENOBUFS || error == EAGAIN;
  return {exhausted ? Cause::resource : Cause::transport, message};
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor Descriptor::checked(int number, std::string_view what) {
  if (number < 0) throw_system_failure(what, errno);
  keep_room_above(number);
  return Descriptor{number};
}

Descriptor Descriptor::duplicate() const {
  return checked(fcntl(number_, F_DUPFD_CLOEXEC, 0), "can't duplicate a descriptor");
}

Mapping::Mapping(std::size_t bytes) : data_(map(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1)), bytes_(bytes) {
  if (bytes >= huge_page_bytes) madvise(data_, bytes, MADV_HUGEPAGE);
}

Mapping::Mapping(const Descriptor& file, std::size_t bytes) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) throw system_failure("can't look at shared memory", errno);
  if (static_cast<std::size_t>(status.st_size) != bytes) {
    throw Error(Cause::transport, "a peer's shared memory has the wrong size");
  }
  data_ = map(bytes, MAP_SHARED, file.get());
  bytes_ = bytes;
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

Descriptor make_shared_file(std::size_t bytes) {
  require_room_in_file(bytes, "shared memory");
  Descriptor file = Descriptor::checked(memfd_create("tutti", MFD_CLOEXEC), "can't create shared memory");
  if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0)
    throw system_failure("can't size shared memory", errno);
  return file;
}

std::uint64_t random_word() {
  std::uint64_t word = 0;
  for (ssize_t count = 0; count != sizeof word;) {
    if (!insist_on([&] { return (count = getrandom(&word, sizeof word, 0)) < 0 ? -1 : 0; }))
      throw system_failure("can't get random numbers", errno);
  }
  return word;
}

std::thread start_thread(const char* name, std::function<void()> body) {
  const auto failure = [&](int error) {
    return system_failure(fmt::format("can't start the thread {}", name), error);
  };
  try {
    const SignalsHeldBack held_back;
    // Naming another thread goes through /proc, which takes as long as starting it.
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& refusal) {
    throw failure(refusal.code().value());
  } catch (const std::bad_alloc&) {
    throw failure(ENOMEM);
  }
}

timespec to_timespec(Clock::duration duration) {
  const auto nanoseconds = std::chrono::nanoseconds(duration).count();
  return {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

}  // namespace tutti::runtime
