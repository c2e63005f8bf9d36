// Where short messages end and long ones begin. It depends only on settings that all ranks share.
#pragma once

#include <algorithm>

#include "compiler/cost/verbs_lengths.hpp"
#include "runtime/base/settings.hpp"

namespace tutti::runtime {

inline std::size_t short_bytes(engine::Transport transport, const Settings& settings) {
  switch (transport) {
    // In shared memory a longer message is better cut up, so that its receiver starts sooner.
    case engine::Transport::shm: return std::min<std::size_t>(settings.chunk_bytes, 16 << 10);
    case engine::Transport::verbs: return settings.verbs.slot_bytes;
    case engine::Transport::tcp: return settings.chunk_bytes;
  }
  __builtin_unreachable();
}

inline compiler::VerbsLengths verbs_lengths(const Settings& settings) {
  return {short_bytes(engine::Transport::verbs, settings), settings.verbs.eager_bytes, settings.chunk_bytes};
}

}  // namespace tutti::runtime
