#include "tests/verbs/strict/job.hpp"

#include <doctest/doctest.h>

#include "runtime/api/internals.hpp"

namespace tutti::testing::strict {

std::vector<std::string> run_ranks(const Cluster& cluster, const Body& body) {
  Fabric fabric(cluster.seed);
  Job job{cluster.size, cluster.settings};
  job.settings.try_emplace("TUTTI_TRANSPORT", "verbs");
  job.customize = [&](int rank, runtime::Settings& settings, runtime::Endpoint::Options& options) {
    HostSpec host;
    if (cluster.customize) cluster.customize(rank, host, settings);
    options.verbs = fabric.add_host(host);
    options.first_sequence = cluster.first_sequence;
  };
  std::vector<std::string> errors = testing::run_ranks(job, [&](Communicator& group) {
    body(group, static_cast<Host&>(*api::Internals::endpoint(group).options().verbs));
  });
  for (const std::string& violation : fabric.violations()) FAIL_CHECK(violation);
  return errors;
}

void expect_success(const Cluster& cluster, const Body& body) {
  for (const std::string& error : run_ranks(cluster, body)) CHECK(error == "");
}

}  // namespace tutti::testing::strict
