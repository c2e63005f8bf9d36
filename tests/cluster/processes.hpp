// Ranks as real processes, and hosts as network namespaces.
#pragma once

#include <sys/types.h>

#include <map>

#include "tests/support/calls.hpp"
#include "tests/support/failures.hpp"

namespace tutti::testing {

using Variables = std::map<std::string, std::string>;

/// A forked child. Checks don't count there, so it throws, or prints what the test is to look at.
class Process {
 public:
  Process(const Variables& variables, const std::function<void()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Waits for its end, and returns what it printed and threw.
  std::string finish();

 private:
  runtime::Descriptor output_ = runtime::make_shared_file(0);
  pid_t id_ = 0;
};

/// What each rank of a local job printed and threw.
std::vector<std::string> run_local(int size, const Variables& variables,
                                   const std::function<void(int rank)>& body);

/// A milestone for processes that are forked later.
class SharedMilestone {
 public:
  Milestone* operator->() const { return milestone_; }

 private:
  runtime::Mapping memory_{runtime::make_shared_file(sizeof(Milestone)), sizeof(Milestone)};
  Milestone* milestone_ = new (memory_.data()) Milestone;
};

/// Through whichever launcher the environment names, in a context of its own.
std::unique_ptr<Communicator> join_job();

/// Short and long calls of several kinds, which link every pair of ranks.
void run_calls(Communicator& group);

/// Prints its output; throws if it fails.
void shell(const std::string& command);

/// Hosts on one switch, for a test that runs under isolated.sh. Host h has the addresses 10.9.0.(h + 1) and
/// fd09::(h + 1) on eth0.
class Network {
 public:
  explicit Network(int hosts);

  void enter(int host) const;
  /// Drops the host's packets from now on, and tells nobody.
  void cut(int host) const;

 private:
  runtime::Descriptor switch_;
  std::vector<runtime::Descriptor> hosts_;
};

/// As torchrun sets them.
Variables rendezvous_variables(int rank, int size, const std::string& master);

}  // namespace tutti::testing
