// Runs the ranks of a job as threads of this process, each with an endpoint of its own.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "runtime/group/formation.hpp"

namespace tutti::testing {

struct Job {
  int size = 2;
  /// TUTTI_* settings. The environment plays no part, and the time-out is short enough for a test.
  std::map<std::string, std::string> settings;
  /// Makes ranks differ, or gives them a device.
  std::function<void(int rank, runtime::Settings&, runtime::Endpoint::Options&)> customize;
};

/// Runs `body` on every rank, and returns what each threw; an empty text if nothing.
std::vector<std::string> run_bootstrapped(int size,
                                          const std::function<void(const runtime::Bootstrap&)>& body);

/// The same, with a group that each rank frees when its `body` returns.
std::vector<std::string> run_ranks(const Job& job, const std::function<void(runtime::Group&)>& body);

/// The same, and fails the test if a rank throws.
void expect_success(const Job& job, const std::function<void(runtime::Group&)>& body);

}  // namespace tutti::testing
