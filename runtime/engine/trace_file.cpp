#include "runtime/engine/trace_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "runtime/base/exiting.hpp"
#include "runtime/base/limits.hpp"

namespace tutti::runtime {
namespace {

constexpr std::size_t buffer_bytes = 256 << 10;
/// The origin follows, for the processes that join.
constexpr std::string_view opening = R"({"displayTimeUnit":"ns","otherData":{"origin_ns":")";
constexpr std::string_view list_opening = R"("},"traceEvents":[
{"name":"tutti","ph":"M","pid":0,"tid":0,"args":{}})";
constexpr std::string_view closing = "\n]}\n";

/// Two bytes of the file stand for two locks. One is held to write, the other is shared by all its users.
enum class Lock : std::uint8_t { writing, using_it };

bool set_lock(const Descriptor& file, Lock lock, short type, int command = F_SETLKW) {
  struct flock range = {
      .l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(lock), .l_len = 1};
  while (fcntl(file.get(), command, &range) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

TraceFile::TraceFile(Settings settings)
    : settings_(std::move(settings)),
      owner_(getpid()),
      file_(open(settings_.trace_file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  struct stat status = {};
  if (!file_ || fstat(file_.get(), &status) != 0) throw failure();
  if (!S_ISREG(status.st_mode))
    throw Error(Cause::argument,
                fmt::format("TUTTI_TRACE is '{}', which is no regular file", settings_.trace_file));
  if (!set_lock(file_, Lock::writing, F_WRLCK)) throw failure();
  if (set_lock(file_, Lock::using_it, F_WRLCK, F_SETLK)) {
    start();
  } else {
    join();
  }
  if (!set_lock(file_, Lock::using_it, F_RDLCK) || !set_lock(file_, Lock::writing, F_UNLCK)) throw failure();
}

void TraceFile::start() {
  origin_ = now();
  if (ftruncate(file_.get(), 0) != 0) throw failure();
  write_at(0, fmt::format("{}{}{}{}", opening, origin_, list_opening, closing));
}

void TraceFile::join() {
  std::array<char, 20> digits{};
  if (pread(file_.get(), digits.data(), digits.size(), opening.size()) < 0) throw failure();
  if (std::from_chars(digits.begin(), digits.end(), origin_).ec == std::errc{}) return;
  throw Error(Cause::argument,
              fmt::format("TUTTI_TRACE is '{}', which another program has locked", settings_.trace_file));
}

std::int64_t TraceFile::now() const {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count() - origin_;
}

void TraceFile::add(std::string_view events) {
  std::unique_lock lock(mutex_);
  if (is_taking()) buffer_ += events;
  if (buffer_.size() < buffer_bytes) return;
  lock.unlock();
  flush();
}

void TraceFile::flush() {
  // A forked child must not write its parent's events again.
  if (getpid() != owner_) return;
  const std::unique_lock lock = is_exiting() ? try_briefly_to_lock(mutex_) : std::unique_lock(mutex_);
  if (!lock || buffer_.empty()) return;
  try {
    append_buffer();
  } catch (const Error& error) {
    // The calls themselves are sound, so they go on.
    is_taking_.store(false, std::memory_order_relaxed);
    settings_.log(LogLevel::warn, fmt::format("the trace ends here: {}", error.what()));
  }
  set_lock(file_, Lock::writing, F_UNLCK);
  buffer_.clear();
}

void TraceFile::append_buffer() {
  if (!set_lock(file_, Lock::writing, F_WRLCK)) throw failure();
  const off_t length = lseek(file_.get(), 0, SEEK_END);
  if (length < std::ssize(opening))
    throw Error(Cause::resource, fmt::format("another program has emptied {}", settings_.trace_file));
  if (length + buffer_.size() > settings_.trace_bytes) {
    throw Error(Cause::resource, fmt::format("{} would be longer than TUTTI_TRACE_BYTES={}",
                                             settings_.trace_file, settings_.text_of("TUTTI_TRACE_BYTES")));
  }
  const off_t end = length - std::ssize(closing);
  try {
    write_at(end, buffer_.append(closing));
  } catch (const Error&) {
    if (ftruncate(file_.get(), length) == 0) write_at(end, closing);
    throw;
  }
}

void TraceFile::write_at(off_t offset, std::string_view text) const {
  require_room_in_file(offset + text.size(), "a trace");
  while (!text.empty()) {
    const ssize_t written = pwrite(file_.get(), text.data(), text.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw failure();
    text.remove_prefix(written);
    offset += written;
  }
}

Error TraceFile::failure() const {
  const int error = errno;
  return system_failure(fmt::format("TUTTI_TRACE is '{}', which can't be written", settings_.trace_file),
                        error);
}

}  // namespace tutti::runtime
