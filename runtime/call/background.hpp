// The thread on which the JIT works while calls go on. It exists only while it has work.
#pragma once

#include <functional>

namespace tutti::api {

/// Queues `work`, which must not throw. False if work for `subject` is already queued or under way, or if
/// none can be taken now.
///
/// The thread pauses whenever a thread that has queued work ends. The queue is kept, and the next call of
/// this function, for any subject, goes on with it.
bool run_in_background(const void* subject, std::function<void()> work);

}  // namespace tutti::api
