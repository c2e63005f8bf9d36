// A copy of bytes that another core has just written.
#pragma once

#include <cstddef>

namespace tutti::runtime {

/// Like `memcpy`, which on x86-64 makes long copies with an instruction that can take twice as long when the
/// source is in another core's cache.
void copy_from_peer(std::byte* to, const std::byte* from, std::size_t bytes);

}  // namespace tutti::runtime
