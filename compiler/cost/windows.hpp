// The lengths of the windows through which a long message passes. `tutti cost` counts work requests by them.
#pragma once

#include <cstddef>

namespace tutti::compiler {

/// What the settings make of the verbs protocol.
struct VerbsLengths {
  std::size_t short_bytes = 496;
  std::size_t chunk_bytes = 32 << 10;
};

/// In chunks. Registering costs about as much as copying the first, and the second keeps windows pipelined.
inline constexpr std::size_t shortest_brief_window = 4;
inline constexpr std::size_t longest_brief_window = 16;
/// In bytes.
inline constexpr std::size_t longest_stable_window = std::size_t{1} << 30;

}  // namespace tutti::compiler
