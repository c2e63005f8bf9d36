// What the source files that `tutti compile` writes are made of. Applications need nothing in here.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <tutti/routed.hpp>

namespace tutti::aot {

/// What is known of all the operations of a call. Each function is compiled once for each.
enum class Regime : std::uint8_t {
  any,
  line,  ///< Every link is shared memory, every message fits its flag's cache line, and no step is long.
  word,  ///< The same, and every operation moves `word_bytes` or is a signal.
};
inline constexpr std::size_t regime_count = 3;
inline constexpr std::size_t word_bytes = 8;

template <Regime regime>
TUTTI_INLINE bool is_long(const engine::Operation* operation) {
  return regime == Regime::any && operation->streamed;
}

template <Regime regime>
TUTTI_INLINE bool is_routed(const engine::Operation* operation) {
  return regime == Regime::any && operation->routed;
}

/// The operation, with what the regime knows of it as constants. Once inlined, the copy is never made, and
/// the branches for other transports and lengths fall away.
template <Regime regime>
TUTTI_INLINE decltype(auto) bound(const engine::Operation* operation) {
  if constexpr (regime == Regime::any) {
    return *operation;
  } else {
    engine::Operation known = *operation;
    known.transport = engine::Transport::shm;
    if (regime == Regime::word) known.bytes = known.part.bytes = word_bytes;
    if (!engine::shm::fits_line(known.bytes)) __builtin_unreachable();
    return known;
  }
}

/// Code runs only on a library that has the same guard. `protocol` is a hash of the text of these headers and
/// of the C++ back end, which the build of Tutti takes, so the guard changes with whatever is inlined.
constexpr int guard_of(std::uint32_t protocol) {
  std::uint32_t guard = protocol;
  for (const std::size_t bytes : {sizeof(engine::Port), sizeof(engine::Operation), sizeof(engine::Call)})
    guard = guard * 31 + static_cast<std::uint32_t>(bytes);
  // Negative, and so never the number that release 0.1 wrote.
  return static_cast<int>(guard | 0x80000000);
}

struct Shape {
  std::span<const std::uint64_t> nodes;  ///< By label: which statement each performs, and how, as a hash.
  engine::Advance code[regime_count];
};

struct File {
  std::string_view name;
  std::string_view text;
  std::span<const std::size_t> uses;  ///< The file that each of its `use` lines found.
};

struct Parameter {
  std::string_view name;
  std::string_view value;
};

}  // namespace tutti::aot

/// One schedule, compiled ahead of time. Any later library reads all but `shapes`, so those members, `File`
/// and `Parameter` keep their layout for good.
struct tutti_compiled {
  int abi_version;  ///< The guard of the code in `shapes`.
  std::string_view name;
  std::span<const tutti::aot::File> files;  ///< Its own first.
  std::span<const tutti::aot::Parameter> parameters;
  std::span<const int> sizes;  ///< At which it was proved and compiled, ascending.
  bool ordered;                ///< Proved at those sizes, like the next two.
  bool uniform;
  bool uneven;
  std::span<const tutti::aot::Shape> shapes;  ///< Smallest first.
};

// What source files from release 0.1 need, beside the names of the primitives that they call. They build, and
// since this is no guard, the library runs their schedules from the text that they carry.
namespace tutti::engine {
inline constexpr int abi_version = 1;
}
