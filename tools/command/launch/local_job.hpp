// Runs the ranks of a job as processes of this host.
#pragma once

#include <functional>

namespace tutti::launch {

inline constexpr int max_local_ranks = 4096;

/// Forks the ranks, in which `find_launcher` then works, also after exec. Passes signals on, and returns the
/// first exit status that is not 0, with 128 + N for signal N. After that, the other ranks have five seconds
/// to report before they are ended. No process of the job outlives this call, or the caller.
///
/// A rank ends with `_exit` when `rank_main` returns, with status 1 and a message if it throws.
/// Call this before starting threads.
int run_local_job(int ranks, const std::function<int(int rank)>& rank_main);

}  // namespace tutti::launch
