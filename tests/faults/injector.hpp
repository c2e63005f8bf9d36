// Stands between Tutti and the C library, and makes one chosen system call fail or stall.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::testing {

enum class Fault : std::uint8_t {
  again,
  interrupted,
  no_memory,
  no_descriptor,  ///< For `recvmsg`, the descriptors that come along are dropped, as the kernel does it.
  reset,          ///< The connection really breaks, at both ends.
  short_count,
  stall,
};

/// The parts of a rank's life. Calls are counted apart in each, so that polling in one hides none of the
/// next.
enum class Phase : std::uint8_t { joining, linking, ending, off };

struct SystemCall {
  enum class Sort : std::uint8_t {
    plain,
    opens,      ///< It needs a descriptor.
    transfers,  ///< It moves bytes over a socket.
    connects,
    reads,      ///< It may give fewer bytes than were asked for.
    allocates,  ///< Memory or a thread, whose lack is final.
    releases,   ///< It can only be slow.
  };

  std::string_view name;
  Sort sort = Sort::plain;

  [[nodiscard]] std::vector<Fault> faults() const;
};

std::span<const SystemCall> system_calls();

struct Injection {
  Phase phase = Phase::off;
  std::size_t call = 0;  ///< Its place in `system_calls`.
  int first = 0;         ///< Counted from 0 in the phase, over all threads.
  int times = 1;
  Fault fault = Fault::stall;
  std::uint32_t amount = 0;  ///< Gives the length of a short count, or of a stall.

  /// What `errno` is set to; 0 for the faults that are no failure.
  [[nodiscard]] int error() const;
  [[nodiscard]] std::string text() const;
};

/// How often a process has made each call in each phase. It may lie in shared memory.
struct Census {
  std::array<std::array<std::atomic<int>, 64>, 3> calls{};
  std::atomic<int> faults{0};
};

/// For this process. The census must outlive it.
void inject(const Injection& injection, Census& census);
void enter(Phase phase);

}  // namespace tutti::testing
