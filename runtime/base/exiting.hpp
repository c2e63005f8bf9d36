// What changes once `exit` has been called. It may come from a signal handler or from another thread, and so
// in the middle of any call. What static destructors would free may then be in use, and any lock may be held
// by the very thread that exits. So they free nothing, and whatever must still be done waits only briefly.
#pragma once

#include <mutex>

#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// True from before the static destructors if the main thread exits. If another does, it is true for the
/// statics that are older than the first call of `watch_for_exit`.
bool is_exiting();
void watch_for_exit();

/// For an object that is left as it is: leak checkers then find it in use. It allocates nothing.
void keep_to_the_end(const void* object);

/// Gives up after a moment.
std::unique_lock<std::mutex> try_briefly_to_lock(std::mutex& mutex);

}  // namespace tutti::runtime
