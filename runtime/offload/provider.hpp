// The seam between the engine and libfabric. The folder libfabric/ implements it, and absent/ stands in for
// that in a build without the library.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "compiler/plan/type_names.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/control/addresses.hpp"

namespace tutti::runtime::offload {

struct Abilities {
  std::string provider;
  std::uint64_t tasks = 0;     ///< The most that a process may have posted.
  std::uint64_t counters = 0;  ///< The most that a call may use.
  std::uint64_t width = 0;     ///< The most tasks that may be under way on one port.
  std::uint64_t longest_write = 0;
  /// The elements that one atomic covers, by type and operator, and one swap by type. 0 if there is none.
  std::array<std::array<std::uint64_t, compiler::op_count>, compiler::type_count> atomic{};
  std::array<std::uint64_t, compiler::type_count> swap{};

  [[nodiscard]] std::uint64_t hash() const;
};

/// These are numbers that one port gives out.
enum class Counter : std::uint32_t {};
enum class Address : std::uint64_t {};

/// A task with real addresses.
struct Work {
  enum class Kind : std::uint8_t {
    add,
    write,
    atomic,
    swap,  ///< Where the target equals `compare`, it becomes `source`. What it was goes to `result`.
  };

  Kind kind = Kind::add;
  Counter trigger{};
  std::uint64_t threshold = 0;
  Counter advances{};
  Address to{};
  std::uint64_t key = 0;
  std::uint64_t offset = 0;  ///< In the memory that the key names.
  const void* source = nullptr;
  std::uint64_t bytes = 0;
  Type type = Type::u8;
  Op op = Op::sum;
  const void* compare = nullptr;
  void* result = nullptr;
  int rank = 0;  ///< The rank at `to`, for a `Failure`.
};

/// An endpoint on the fabric, and all that belongs to it. For one thread at a time. Once it is destroyed,
/// nothing that it was given is read or written. Its members throw `Error`.
class Port {
 public:
  struct Failure {
    int rank = 0;
    bool is_refusal = false;  ///< The rank has no memory under that key.
    std::string reason;
  };

  virtual ~Port() = default;

  /// What a peer passes to `add_peer`.
  virtual std::string name() = 0;
  virtual Address add_peer(const std::string& name) = 0;

  virtual Counter open_counter() = 0;
  /// A counter that writes of one byte to `key` advance, for as long as the port lasts.
  virtual Counter open_counter(std::uint64_t key) = 0;
  virtual std::uint64_t read(Counter counter) = 0;
  virtual bool has_counted_failure(Counter counter) = 0;
  virtual void reset(Counter counter) = 0;

  /// A batch holds the memory that is exposed, and up to so much work that is deferred, until the next
  /// begins.
  virtual void begin_batch(std::size_t work) = 0;
  virtual void expose(void* memory, std::uint64_t bytes, std::uint64_t key,
                      std::optional<Counter> advanced) = 0;
  /// A write to a peer that can't be reached does not throw, and shows in `take_failure`.
  virtual void defer(const Work& work) = 0;
  /// Its work must be done.
  virtual void end_oldest_batch() = 0;

  /// There must be a batch.
  virtual std::optional<Failure> take_failure() = 0;
};

/// Thread-safe. It must outlive its ports.
class Provider {
 public:
  virtual ~Provider() = default;
  /// As far as the provider tells.
  [[nodiscard]] virtual Abilities abilities() const = 0;
  /// `host` is where the port listens, if the provider runs over IP.
  virtual std::unique_ptr<Port> open_port(const IpAddress& host) = 0;
};

/// Loads libfabric. Throws if that fails, or if no provider has deferred work.
std::unique_ptr<Provider> open_provider(const Settings& settings);

}  // namespace tutti::runtime::offload
