// Runs the ranks of a job as threads of this process, each with an endpoint of its own.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <tutti/tutti.hpp>
#include <vector>

#include "runtime/group/formation.hpp"

namespace tutti::testing {

struct Job {
  int size = 2;
  /// TUTTI_* settings. The environment plays no part, and the time-out is short enough for a test.
  /// Calls run on the interpreter, unless these or a `TestCall` name another engine.
  std::map<std::string, std::string> settings;
  /// Makes ranks differ, or gives them a device.
  std::function<void(int rank, runtime::Settings&, runtime::Endpoint::Options&)> customize;
};

/// The context for one rank of the job.
Context context_for(const Job& job, int rank);

/// Runs `body` on every rank, and returns what each threw; an empty text if nothing.
std::vector<std::string> run_bootstrapped(int size,
                                          const std::function<void(const runtime::Bootstrap&)>& body);

/// The same, with a communicator that each rank frees when its `body` returns.
std::vector<std::string> run_ranks(const Job& job, const std::function<void(Communicator&)>& body);

/// The same, and fails the test if a rank throws.
void expect_success(const Job& job, const std::function<void(Communicator&)>& body);

/// Keeps the calling thread, and those that it starts, on one CPU.
void bind_thread(int cpu);

}  // namespace tutti::testing
