// Memory on a GPU. Any buffer of a call may be CUDA device memory, on any of the ranks: Tutti stages it
// through host memory. It uses the CUDA driver only if the process has loaded it. Any thread may use all of
// this.
#pragma once

#include <cstddef>
#include <tutti/error.hpp>

namespace tutti {

[[nodiscard]] TUTTI_API bool is_on_gpu(const void* address);

/// `memcpy`, where one of the two may be on a GPU. The copy is complete on return.
TUTTI_API void copy_memory(void* to, const void* from, std::size_t bytes);

}  // namespace tutti
