// The thread on which the JIT works while calls go on. It exists only while it has work.
#pragma once

#include <functional>

namespace tutti::api {

/// Queues `work`, which must not throw. False if work for `subject` is already queued or under way, or if
/// none can be taken now.
///
/// A process must not destroy LLVM's static objects while this thread uses them. So when a thread that may be
/// calling `exit` ends, queued work is dropped, and work under way is waited for.
bool run_in_background(const void* subject, std::function<void()> work);

}  // namespace tutti::api
