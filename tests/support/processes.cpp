#include "tests/support/processes.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "tests/support/usage.hpp"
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

std::vector<Descriptor> make_files(int count) {
  std::vector<Descriptor> files(count);
  for (Descriptor& file : files) file = runtime::make_shared_file(0);
  return files;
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

LocalJob::LocalJob(int size, const Variables& variables, const std::function<void(int rank)>& body)
    : outputs_(make_files(size)), launcher_(variables, [&] {
        const auto rank_main = [&](int rank) {
          print_to(outputs_[rank]);
          print_what_it_throws([&] { body(rank); });
          return 0;
        };
        fmt::print("status {}", launch::run_local_job(size, rank_main));
      }) {}

Outputs LocalJob::finish() {
  const std::string report = launcher_.finish();
  CHECK_MESSAGE((report == "status 0" || report.ends_with("(Killed)\nstatus 137")), report);
  Outputs outputs(outputs_.size());
  std::transform(outputs_.begin(), outputs_.end(), outputs.begin(), text_in);
  return outputs;
}

Outputs run_local(int size, const Variables& variables, const std::function<void(int rank)>& body) {
  return LocalJob(size, variables, body).finish();
}

Outputs run_each(const std::vector<Variables>& variables, const std::function<void(int)>& body) {
  std::list<Process> processes;
  for (int i = 0; i < std::ssize(variables); ++i) processes.emplace_back(variables[i], [&] { body(i); });
  Outputs outputs;
  for (Process& process : processes) outputs.push_back(process.finish());
  return outputs;
}

void expect_silence(const Outputs& outputs) {
  for (const std::string& output : outputs) CHECK(output == "");
}

void suspend(const std::vector<pid_t>& processes, std::chrono::milliseconds time) {
  for (const pid_t process : processes) kill(process, SIGSTOP);
  std::this_thread::sleep_for(time);
  for (const pid_t process : processes) kill(process, SIGCONT);
}

std::vector<int> tcp_sockets() {
  std::vector<int> sockets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int socket = std::stoi(entry.path().filename());
    runtime::SocketAddress peer{.length = sizeof peer.storage};
    if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer.storage), &peer.length) == 0 &&
        !peer.is_local())
      sockets.push_back(socket);
  }
  return sockets;
}

int reset_tcp_connections() {
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  int count = 0;
  for (const int socket : tcp_sockets()) count += connect(socket, &nowhere, sizeof nowhere) == 0 ? 1 : 0;
  return count;
}

std::vector<Descriptor> take_all_descriptors() {
  const auto most = static_cast<rlim_t>(open_descriptors() + 64);
  const rlimit limit{most, most};
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<Descriptor> taken;
  while (Descriptor copy{dup(STDOUT_FILENO)}) taken.push_back(std::move(copy));
  return taken;
}

void mount_files(const std::string& hosts) {
  if (unshare(CLONE_NEWNS) != 0) throw runtime::system_failure("can't make a mount namespace", errno);
  shell(
      fmt::format("mount -t tmpfs -o size=4k tiny /dev/shm && echo '{}' >/dev/shm/hosts &&"
                  " mount --bind /dev/shm/hosts /etc/hosts && rm /dev/shm/hosts",
                  hosts));
}

void print_listeners() { shell("ss -Hltn | awk '{sub(/:[0-9]+$/, \"\", $4); print $4}' | sort -u"); }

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

std::vector<Variables> job_at(const std::string& master, int size, const Variables& more) {
  std::vector<Variables> job(size, more);
  for (int rank = 0; rank < size; ++rank) {
    job[rank].insert({{"RANK", std::to_string(rank)},
                      {"WORLD_SIZE", std::to_string(size)},
                      {"MASTER_ADDR", master},
                      {"MASTER_PORT", "29500"}});
  }
  return job;
}

}  // namespace tutti::testing
