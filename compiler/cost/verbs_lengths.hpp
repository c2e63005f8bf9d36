// The lengths at which the verbs protocol changes. `tutti cost` counts work requests by them.
#pragma once

#include <cstddef>

namespace tutti::compiler {

/// The defaults are those of the settings.
struct VerbsLengths {
  std::size_t short_bytes = 8 << 10;
  std::size_t eager_bytes = 64 << 10;
  std::size_t chunk_bytes = 32 << 10;
};

}  // namespace tutti::compiler
