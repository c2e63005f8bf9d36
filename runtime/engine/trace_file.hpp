// A JSON list of trace events, which several processes add to, and which is whole between their writes.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <string>

#include "runtime/base/settings.hpp"
#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// Thread-safe. A process may have only one for a file, since the locks on it belong to the process.
class TraceFile {
 public:
  /// Empties the file, unless another process has it open. Throws if it can't be written.
  explicit TraceFile(Settings settings);

  /// Nanoseconds since the file was emptied, by the wall clock, which is all that hosts have in common.
  [[nodiscard]] std::int64_t now() const;
  /// A number that no other track of this process has.
  int new_track() { return ++tracks_; }

  /// False once the file is full or a write has failed, which is logged as a warning.
  [[nodiscard]] bool is_taking() const { return is_taking_.load(std::memory_order_relaxed); }
  /// Each event must begin with a comma. They wait in a small buffer.
  void add(std::string_view events);
  void flush();

 private:
  void start();
  void join();
  void append_buffer();
  void write_at(off_t offset, std::string_view text) const;
  [[nodiscard]] Error failure() const;

  Settings settings_;
  pid_t owner_;
  Descriptor file_;
  std::int64_t origin_ = 0;
  std::atomic<int> tracks_{0};
  std::atomic<bool> is_taking_{true};
  std::mutex mutex_;
  std::string buffer_;
};

}  // namespace tutti::runtime
