// Copying with streaming stores.
#pragma once

#include <cstddef>

namespace tutti::runtime {

/// `memcpy` that leaves the target out of the caches, where the CPU can, so that it need not fetch the
/// target's old bytes. A release store that follows publishes the bytes, as it would after `memcpy`.
void copy_past_cache(std::byte* to, const std::byte* from, std::size_t bytes);

}  // namespace tutti::runtime
