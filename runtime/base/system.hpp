// Owners of kernel resources, and errors from system calls.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <thread>
#include <tutti/error.hpp>
#include <utility>

namespace tutti::runtime {

using Clock = std::chrono::steady_clock;

/// "`what`: reason", with the limit and the remedy when descriptors ran out.
Error system_failure(std::string_view what, int error);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  /// Takes the result of a system call; throws if it failed.
  static Descriptor checked(int number, std::string_view what);

  [[nodiscard]] Descriptor duplicate() const;
  [[nodiscard]] int get() const { return number_; }
  /// Gives it up without closing it.
  void release() { number_ = -1; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

/// Zeroed pages, which cost memory only once they are touched.
class Mapping {
 public:
  Mapping() = default;
  explicit Mapping(std::size_t bytes);
  /// Maps shared memory. Throws unless the file is exactly this long.
  Mapping(const Descriptor& file, std::size_t bytes);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return bytes_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// Shared memory with no name: it needs no room in /dev/shm, and goes away with the last process that has it.
Descriptor make_shared_file(std::size_t bytes);

std::uint64_t random_word();

/// Starts a thread that takes none of the application's signals. `name` must outlive it.
std::thread start_thread(const char* name, std::function<void()> body);

timespec to_timespec(Clock::duration duration);

}  // namespace tutti::runtime
