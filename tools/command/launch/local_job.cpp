// The caller forks a supervisor, which forks the ranks and adopts their orphans. So even when the caller is
// killed, someone is left to end every process of the job.
#include "tools/command/launch/local_job.hpp"

#include <dirent.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "runtime/base/text.hpp"
#include "runtime/bootstrap/hub.hpp"
#include "runtime/bootstrap/sources.hpp"

namespace tutti::launch {
namespace {

using namespace std::chrono_literals;
using runtime::Clock;
using runtime::Descriptor;

constexpr auto report_time = 5s;
constexpr auto termination_time = 2s;

/// While this lives, the signals that the job handles arrive through a descriptor.
class Signals {
 public:
  Signals() {
    sigset_t handled;
    sigemptyset(&handled);
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD})
      sigaddset(&handled, signal);
    file_ = Descriptor::checked(signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC), "can't watch signals");
    pthread_sigmask(SIG_BLOCK, &handled, &mask_before_);
    // Were it ignored, exit statuses would be lost.
    const struct sigaction by_default{};
    sigaction(SIGCHLD, &by_default, &on_child_before_);
  }
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals() { restore(); }

  void restore() {
    file_ = {};
    sigaction(SIGCHLD, &on_child_before_, nullptr);
    pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
  }

  [[nodiscard]] pollfd awaited() const { return {file_.get(), POLLIN, 0}; }

  /// The next signal to pass on, or 0. What is typed at the terminal has reached the ranks already.
  [[nodiscard]] int take() const {
    for (signalfd_siginfo info{}; read(file_.get(), &info, sizeof info) == sizeof info;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      const bool typed = info.ssi_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
      if (signal != SIGCHLD && !typed) return signal;
    }
    return 0;
  }

 private:
  Descriptor file_;
  sigset_t mask_before_{};
  struct sigaction on_child_before_{};
};

int exit_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void say(const std::string& message) { std::fputs(fmt::format("tutti: {}\n", message).c_str(), stderr); }

pid_t checked_fork() {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw runtime::system_failure("can't start a process", errno);
  return child;
}

[[noreturn]] void exit_with(const std::string& prefix, const std::function<int()>& body) {
  int status = 1;
  try {
    status = body();
  } catch (const std::exception& error) {
    say(fmt::format("error: {}{}", prefix, error.what()));
  }
  std::fflush(nullptr);
  _exit(status);
}

std::vector<pid_t> own_children() {
  // A /proc of another PID namespace would name other processes.
  std::array<char, 32> self{};
  if (readlink("/proc/self", self.data(), self.size() - 1) < 0 || self.data() != std::to_string(getpid()))
    return {};
  std::vector<pid_t> children;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc"), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const auto process = runtime::parse_integer(entry->d_name);
    siginfo_t ignored{};
    if (process && waitid(P_PID, static_cast<id_t>(*process), &ignored, WEXITED | WNOHANG | WNOWAIT) == 0)
      children.push_back(static_cast<pid_t>(*process));
  }
  return children;
}

class Supervisor {
 public:
  Supervisor(int ranks, Signals& signals, Descriptor lifeline)
      : size_(ranks), signals_(signals), lifeline_(std::move(lifeline)), hub_(ranks) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    getrlimit(RLIMIT_NOFILE, &descriptor_limit_);
    const rlimit raised{descriptor_limit_.rlim_max, descriptor_limit_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
  }
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  ~Supervisor() {
    hub_ = runtime::Hub{0};
    signal_ranks(SIGKILL);
    for (const auto& [process, rank] : running_) waitpid(process, nullptr, 0);
    for (auto orphans = own_children(); !orphans.empty(); orphans = own_children()) {
      for (const pid_t orphan : orphans) kill(orphan, SIGKILL);
      for (const pid_t orphan : orphans) waitpid(orphan, nullptr, 0);
    }
  }

  int run(const std::function<int(int)>& rank_main) {
    for (int rank = 0; rank < size_; ++rank) start(rank, rank_main);
    for (;;) {
      while (const int signal = signals_.take()) signal_ranks(signal);
      reap();
      if (running_.empty() || (Clock::now() >= deadline_ && !terminate_survivors())) return status_;
      std::vector<pollfd> awaited{{lifeline_.get(), POLLIN, 0}, signals_.awaited()};
      hub_.serve(awaited);
      runtime::wait_until(awaited, deadline_);
      if (awaited[0].revents != 0) return 1;
    }
  }

 private:
  void start(int rank, const std::function<int(int)>& rank_main) {
    auto sockets = runtime::make_socket_pair();
    const pid_t supervisor = getpid();
    if (const pid_t process = checked_fork(); process != 0) {
      running_[process] = rank;
      return hub_.seat(rank, runtime::Connection{std::move(sockets.first)});
    }
    exit_with(fmt::format("rank {}: ", rank), [&] {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != supervisor) return 1;
      hub_ = runtime::Hub{0};
      lifeline_ = {};
      sockets.first = {};
      setrlimit(RLIMIT_NOFILE, &descriptor_limit_);
      signals_.restore();
      runtime::export_local_rank(rank, size_, sockets.second.get());
      return rank_main(rank);
    });
  }

  void signal_ranks(int signal) const {
    for (const auto& [process, rank] : running_) kill(process, signal);
  }

  void reap() {
    int status = 0;
    for (pid_t process = 0; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank = running_.extract(process);
      if (!rank) continue;
      hub_.dismiss(rank.mapped());
      if (status_ != 0 || exit_status(status) == 0) continue;
      status_ = exit_status(status);
      deadline_ = Clock::now() + report_time;
      culprit_ = fmt::format("rank {} (pid {})", rank.mapped(), process);
      if (WIFSIGNALED(status) && WTERMSIG(status) != SIGINT && WTERMSIG(status) != SIGPIPE)
        say(fmt::format("{} was ended by signal {} ({})", culprit_, WTERMSIG(status),
                        strsignal(WTERMSIG(status))));
    }
  }

  /// Asks them once; false if they have been asked.
  bool terminate_survivors() {
    if (std::exchange(terminating_, true)) return false;
    say(fmt::format("{} ended with status {}; ending the ranks that still run", culprit_, status_));
    signal_ranks(SIGTERM);
    deadline_ = Clock::now() + termination_time;
    return true;
  }

  int size_;
  Signals& signals_;
  Descriptor lifeline_;  ///< Closes when the caller dies.
  runtime::Hub hub_;
  rlimit descriptor_limit_{};
  std::map<pid_t, int> running_;
  int status_ = 0;
  std::string culprit_;
  Clock::time_point deadline_ = Clock::time_point::max();
  bool terminating_ = false;
};

}  // namespace

int run_local_job(int ranks, const std::function<int(int rank)>& rank_main) {
  if (ranks < 1 || ranks > max_local_ranks)
    throw Error(Cause::argument,
                fmt::format("a local job has 1 to {} ranks, not {}", max_local_ranks, ranks));
  Signals signals;
  auto lifeline = runtime::make_socket_pair();
  const pid_t supervisor = checked_fork();
  if (supervisor == 0) {
    lifeline.first = {};
    exit_with("", [&] { return Supervisor{ranks, signals, std::move(lifeline.second)}.run(rank_main); });
  }
  lifeline.second = {};
  for (std::vector<pollfd> awaited{{lifeline.first.get(), POLLIN, 0}, signals.awaited()};
       awaited[0].revents == 0;) {
    runtime::wait_until(awaited, Clock::time_point::max());
    while (const int signal = signals.take()) kill(supervisor, signal);
  }
  int status = 0;
  while (waitpid(supervisor, &status, 0) < 0) {
    if (errno != EINTR) throw runtime::system_failure("can't wait for the job", errno);
  }
  return exit_status(status);
}

}  // namespace tutti::launch
