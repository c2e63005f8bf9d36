#include "tests/cluster/processes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tools/command/launch/local_job.hpp"

namespace tutti::testing {
namespace {

using runtime::Descriptor;

void print_to(const Descriptor& file) {
  fcntl(file.get(), F_SETFL, O_APPEND);
  dup2(file.get(), STDOUT_FILENO);
  dup2(file.get(), STDERR_FILENO);
}

std::string text_in(const Descriptor& file) {
  std::string text(1 << 16, '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  return text;
}

void print_what_it_throws(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    fmt::print("error: {}\n", error.what());
  }
  std::fflush(nullptr);
}

Descriptor current_namespace() {
  return Descriptor::checked(open("/proc/self/ns/net", O_RDONLY), "can't open a network namespace");
}

void switch_to(const Descriptor& space) {
  if (setns(space.get(), CLONE_NEWNET) != 0) throw runtime::system_failure("can't enter a namespace", errno);
}

Descriptor new_namespace() {
  if (unshare(CLONE_NEWNET) != 0) throw runtime::system_failure("can't make a namespace", errno);
  return current_namespace();
}

}  // namespace

Process::Process(const Variables& variables, const std::function<void()>& body) {
  std::fflush(nullptr);
  id_ = fork();
  if (id_ < 0) throw runtime::system_failure("can't fork", errno);
  if (id_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  print_to(output_);
  setenv("TUTTI_TIMEOUT", "60", 1);
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  print_what_it_throws(body);
  _exit(0);
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

std::string Process::finish() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return text_in(output_) + (WIFSIGNALED(status) ? fmt::format("signal {}\n", WTERMSIG(status)) : "");
}

std::vector<std::string> run_local(int size, const Variables& variables,
                                   const std::function<void(int rank)>& body) {
  std::vector<Descriptor> files(size);
  for (Descriptor& file : files) file = runtime::make_shared_file(0);
  const auto rank_main = [&](int rank) {
    print_to(files[rank]);
    print_what_it_throws([&] { body(rank); });
    return 0;
  };
  const std::string report =
      Process(variables, [&] { fmt::print("status {}", launch::run_local_job(size, rank_main)); }).finish();
  CHECK_MESSAGE((report == "status 0" || report.ends_with("(Killed)\nstatus 137")), report);
  std::vector<std::string> outputs(size);
  std::transform(files.begin(), files.end(), outputs.begin(), text_in);
  return outputs;
}

std::unique_ptr<Communicator> join_job() {
  return std::make_unique<Communicator>(Communicator::from_launcher(Context{Context::Options{}}));
}

void run_calls(Communicator& group) {
  for (const char* name :
       {"alltoall/direct", "allgather/by_host", "allreduce/by_host", "allreduce/ring", "bcast/by_host"}) {
    for (const std::uint64_t count : {3, 70001})
      TestCall(group, schedule(name), {.count = count, .root = name[0] == 'b' ? group.size() - 1 : 0}).run();
  }
}

void shell(const std::string& command) {
  std::fflush(nullptr);
  if (std::system(command.c_str()) != 0) throw std::runtime_error("this failed: " + command);
}

Network::Network(int hosts) {
  const Descriptor home = current_namespace();
  switch_ = new_namespace();
  shell("ip link add name switch up type bridge");
  for (int host = 0; host < hosts; ++host) {
    hosts_.push_back(new_namespace());
    shell(fmt::format(
        "ip link set lo up && ip link add eth0 up type veth peer name port{0} netns /proc/self/fd/{1}"
        " && ip address add 10.9.0.{2}/24 dev eth0 && ip address add fd09::{2}/64 dev eth0 nodad",
        host, switch_.get(), host + 1));
    switch_to(switch_);
    shell(fmt::format("ip link set port{} up master switch", host));
  }
  switch_to(home);
}

void Network::enter(int host) const { switch_to(hosts_.at(host)); }

void Network::cut(int host) const {
  const Descriptor home = current_namespace();
  switch_to(switch_);
  shell(fmt::format("ip link set port{} nomaster", host));
  switch_to(home);
}

Variables rendezvous_variables(int rank, int size, const std::string& master) {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(size)},
          {"MASTER_ADDR", master},
          {"MASTER_PORT", "29500"}};
}

}  // namespace tutti::testing
