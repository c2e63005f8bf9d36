// Ranks as real processes, and hosts as network namespaces.
#pragma once

#include <sys/types.h>

#include <map>

#include "tests/support/calls.hpp"
#include "tests/support/failures.hpp"

namespace tutti::testing {

using Variables = std::map<std::string, std::string>;
/// What each of several processes printed and threw.
using Outputs = std::vector<std::string>;

/// A forked child. Checks don't count there, so it throws, or prints what the test is to look at.
class Process {
 public:
  Process(const Variables& variables, const std::function<void()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// Waits for its end, and returns what it printed and threw.
  std::string finish();
  [[nodiscard]] pid_t id() const { return id_; }

 private:
  runtime::Descriptor output_ = runtime::make_shared_file(0);
  pid_t id_ = 0;
};

/// A job under `tutti run`'s launcher. Several may run side by side.
class LocalJob {
 public:
  LocalJob(int size, const Variables& variables, const std::function<void(int rank)>& body);

  /// Fails the test unless every rank has ended in good order or by SIGKILL.
  Outputs finish();

 private:
  std::vector<runtime::Descriptor> outputs_;
  Process launcher_;
};

Outputs run_local(int size, const Variables& variables, const std::function<void(int rank)>& body);

/// A process for each set of variables. `body` gets its place in the list.
Outputs run_each(const std::vector<Variables>& variables, const std::function<void(int)>& body);

void expect_silence(const Outputs& outputs);

/// Stops the processes for a while, as a batch system does.
void suspend(const std::vector<pid_t>& processes, std::chrono::milliseconds time);

/// Those of this process that are connected.
std::vector<int> tcp_sockets();
/// Resets them, as a firewall does, and returns how many there were.
int reset_tcp_connections();

/// Lowers the hard limit on descriptors, and takes all that are left until the result is dropped.
std::vector<runtime::Descriptor> take_all_descriptors();

/// Gives this process a mount namespace with a /dev/shm of one page, and these lines as /etc/hosts.
void mount_files(const std::string& hosts);

/// The addresses on which anything listens for TCP.
void print_listeners();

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

/// For each rank, the variables as torchrun sets them.
std::vector<Variables> job_at(const std::string& master, int size, const Variables& more = {});

}  // namespace tutti::testing
