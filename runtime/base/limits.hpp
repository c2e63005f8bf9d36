// The limits that the system sets a process: on descriptors, on files and on memory.
#pragma once

#include <cerrno>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// A failure that may well pass, such as a moment without descriptors. Whoever has a deadline tries again.
class Shortage : public Error {
 public:
  explicit Shortage(const Error& error) : Error(Cause::resource, error.what()) {}
};

/// Whether a call on a socket or for a descriptor that gave this `errno` is worth another try.
bool is_passing(int error);

/// For a system call whose failure nobody could act on: makes it again, a few times, while its error is
/// passing.
template <class Call>
bool insist_on(const Call& call) {
  for (int tries = 1; call() != 0; ++tries) {
    if (!is_passing(errno) || tries == 100) return false;
    std::this_thread::sleep_for(std::chrono::microseconds{100});
  }
  return true;
}

/// Throws a `Shortage` if the error is passing, and else an `Error`. For want of descriptors, it first raises
/// their soft limit if it can.
[[noreturn]] void throw_system_failure(std::string_view what, int error);

/// Doubles the soft limit on descriptors, up to the hard one.
void raise_descriptor_limit();

/// That hard limit.
std::uint64_t most_descriptors();

/// Raises the soft limit if a new descriptor's number is near it, so that the application still has room.
void keep_room_above(int descriptor);

/// Throws a `Shortage` unless this many can be opened. It comes before libraries that hide why they fail.
void require_spare_descriptors(int count, std::string_view purpose);

/// How long a file may get. The kernel answers a write beyond that with a signal that ends the process.
std::uint64_t longest_file();

/// Throws unless a file may be this long.
void require_room_in_file(std::uint64_t bytes, std::string_view what);

/// Whether the process could allocate this much more, under `ulimit -v`, `ulimit -d` and strict overcommit.
bool has_room_for(std::size_t bytes);

}  // namespace tutti::runtime
