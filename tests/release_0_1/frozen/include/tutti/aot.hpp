// What the source files that `tutti compile` writes are made of. Applications need nothing in here.
#pragma once

#include <span>
#include <string_view>
#include <tutti/engine.hpp>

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

/// One schedule, compiled ahead of time.
struct tutti_compiled {
  int abi_version;  ///< Always first, so that any version of the library can read it.
  std::string_view name;
  std::span<const tutti::aot::File> files;  ///< Its own first.
  std::span<const tutti::aot::Parameter> parameters;
  std::span<const int> sizes;  ///< At which it was proved and compiled, ascending.
  bool ordered;                ///< Proved at those sizes, like the next two.
  bool uniform;
  bool uneven;
  std::span<const tutti::aot::Shape> shapes;  ///< Smallest first.
};
