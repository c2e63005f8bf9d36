// Jobs whose ranks are threads that each have a host on one strict fabric.
#pragma once

#include "tests/support/threads.hpp"
#include "tests/verbs/strict/fabric.hpp"

namespace tutti::testing::strict {

struct Cluster {
  int size = 2;
  /// TUTTI_TRANSPORT is verbs, unless these say otherwise.
  std::map<std::string, std::string> settings;
  std::uint32_t seed = 1;
  std::uint32_t first_sequence = 0;
  /// Makes a rank's host or settings differ from the default.
  std::function<void(int rank, HostSpec&, runtime::Settings&)> customize;
};

using Body = std::function<void(Communicator&, Host&)>;

/// Returns what each rank threw. Fails the test if the runtime broke a rule of verbs, or leaked.
std::vector<std::string> run_ranks(const Cluster& cluster, const Body& body);

/// The same, and fails the test if a rank throws.
void expect_success(const Cluster& cluster, const Body& body);

}  // namespace tutti::testing::strict
