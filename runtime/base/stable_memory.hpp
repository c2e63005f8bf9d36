// Memory whose owner promises that it stays mapped, which makes it safe to keep registered with a device.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>

namespace tutti::runtime {

/// The promise lasts as long as this handle, and so does any registration. Nothing is ever cached by address
/// alone.
class StableMemory {
 public:
  /// Peers may be allowed to write only to memory that is `writable`.
  StableMemory(const void* data, std::size_t bytes, bool writable);
  ~StableMemory();
  StableMemory(const StableMemory&) = delete;
  StableMemory& operator=(const StableMemory&) = delete;

  /// Registers all of a handle's memory, with the rights that `find` was asked for. Null, which is remembered
  /// too, if it can't.
  using Register = std::function<std::shared_ptr<void>(std::byte* data, std::size_t bytes)>;

  /// The registration with `device` of a handle that covers the range; null if there is none. It is made on
  /// first use, and lets peers write only once it has been wanted for `writing`.
  static std::shared_ptr<void> find(const void* device, const std::byte* data, std::size_t bytes,
                                    bool writing, const Register& make);
  /// Ends all registrations with a device that is about to go.
  static void forget(const void* device);

 private:
  struct Registration {
    std::shared_ptr<void> region;
    bool lets_write = false;
    std::array<bool, 2> refused{};  ///< For reading, and for writing.
  };

  std::shared_ptr<void> registered(const void* device, bool writing, const Register& make);

  std::byte* data_;
  std::size_t bytes_;
  bool writable_;
  std::map<const void*, Registration> registrations_;
};

}  // namespace tutti::runtime
