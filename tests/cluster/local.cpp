// Deaths, exits and limits among the processes of one host.
#include <fmt/core.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "runtime/bootstrap/launcher.hpp"
#include "tests/cluster/processes.hpp"

namespace tutti::testing {
namespace {

TEST_SUITE_BEGIN("local");

constexpr const char* transports[] = {"shm", "tcp"};

/// The launcher ends ranks that take five seconds to say so.
void expect_named(const std::vector<std::string>& outputs, int victim, const std::string& fate) {
  for (int rank = 0; rank < std::ssize(outputs); ++rank) {
    if (rank != victim) expect_words(outputs[rank], {fmt::format("rank {} ", victim), fate});
  }
}

TEST_CASE("a rank killed mid-call is named by every survivor, linked to it or not") {
  for (const char* transport : transports) {
    for (const std::uint64_t count : {6, 600000}) {
      const auto outputs = run_local(6, {{"TUTTI_TRANSPORT", transport}}, [&](int rank) {
        const auto group = join_job();
        TestCall call(*group, schedule("allreduce/ring"), {.count = count});
        call.run();
        call.start();
        if (rank == 3) std::raise(SIGKILL);
        call.finish();
        for (;;) call.run();
      });
      expect_named(outputs, 3, "died");
    }
  }
}

TEST_CASE("a rank killed during set-up is named by every survivor") {
  const auto before_the_exchange = [](int rank) {
    if (rank == 2) std::raise(SIGKILL);
    join_job();
  };
  expect_named(run_local(5, {}, before_the_exchange), 2, "ended during set-up");

  const auto right_after_the_exchange = [](int rank) {
    const runtime::Settings settings;
    runtime::Bootstrap bootstrap = runtime::find_launcher(settings).bootstrap;
    bootstrap.allgather = [rank, inner = bootstrap.allgather](const void* mine, void* all,
                                                              std::size_t bytes) {
      inner(mine, all, bytes);
      if (rank == 2) std::raise(SIGKILL);
    };
    Communicator group({bootstrap.rank, bootstrap.size, bootstrap.allgather});
    run_calls(group);
  };
  expect_named(run_local(5, {}, right_after_the_exchange), 2, "can't finish");
}

TEST_CASE("a rank that never joins is named when the time is up") {
  const SharedMilestone reported;
  const auto outputs = run_local(3, {{"TUTTI_TIMEOUT", "0.5"}}, [&](int rank) {
    if (rank == 1) return reported->await(2);
    fmt::print("{}", error_of(join_job));
    reported->pass();
  });
  for (const int rank : {0, 2}) expect_words(outputs[rank], {"TUTTI_TIMEOUT=0.5", " 1", "did not join"});
}

TEST_CASE("a forked child hides no death") {
  for (const char* transport : transports) {
    const auto outputs = run_local(3, {{"TUTTI_TRANSPORT", transport}}, [](int rank) {
      const auto group = join_job();
      run_calls(*group);
      if (rank == 1 && fork() == 0) pause();
      if (rank == 1) std::raise(SIGKILL);
      run_calls(*group);
    });
    expect_named(outputs, 1, "died");
  }
}

TEST_CASE("a forked child that frees its copy of a group disturbs nobody") {
  for (const char* transport : transports) {
    const auto body = [](int) {
      auto group = join_job();
      run_calls(*group);
      const pid_t child = fork();
      if (child == 0) {
        group.reset();
        std::exit(0);
      }
      int status = -1;
      if (waitpid(child, &status, 0) != child || status != 0) fmt::print("the child's status is {}", status);
      run_calls(*group);
    };
    const Variables variables{{"TUTTI_TRANSPORT", transport}, {"TUTTI_PROGRESS_THREAD", "1"}};
    for (const std::string& output : run_local(2, variables, body)) CHECK(output == "");
  }
}

TEST_CASE("a rank that exits after its last call disturbs nobody, and a stall is reported") {
  for (const char* transport : transports) {
    const SharedMilestone warned;
    const auto outputs =
        run_local(3, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_STALL_WARNING", "1.5"}}, [&](int rank) {
          const auto group = join_job();
          TestCall call(*group, schedule("reduce/flat"), {.count = 10});
          call.run();
          if (rank == 2) warned->await();
          call.start();
          const auto has_warned = [&] {
            return !call.request().test() && lseek(STDERR_FILENO, 0, SEEK_END) > 0;
          };
          if (rank == 0) await(has_warned);
          if (rank == 0) warned->pass();
          call.finish();
          std::exit(0);
        });
    expect_words(outputs[0], {"warning: rank 0 has made no progress", "at reduce/flat:", "from rank 2"});
    CHECK(outputs[0].find("error") == std::string::npos);
    CHECK(outputs[1].find("error") == std::string::npos);
    CHECK(outputs[2].find("error") == std::string::npos);
  }
}

TEST_CASE("a rank that exits too early is named") {
  for (const char* transport : transports) {
    const auto outputs = run_local(4, {{"TUTTI_TRANSPORT", transport}}, [](int rank) {
      const auto group = join_job();
      run_calls(*group);
      if (rank == 2) std::exit(0);
      run_calls(*group);
    });
    expect_named(outputs, 2, "left the group");
  }
}

void refuse_process_vm_readv() {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(filter), filter};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
  if (process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0) == 0)
    throw std::runtime_error("seccomp had no effect");
}

TEST_CASE("data is right where process_vm_readv is refused") {
  const auto body = [](int rank) {
    if (rank != 0) refuse_process_vm_readv();
    run_calls(*join_job());
  };
  for (const std::string& output : run_local(3, {}, body)) CHECK(output == "");
}

void leave_descriptors(int spare) {
  const rlimit limit{64, 64};
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<int> taken;
  for (int copy = 0; (copy = dup(STDOUT_FILENO)) >= 0;) taken.push_back(copy);
  for (int i = 0; i < spare; ++i) close(taken.at(i));
}

TEST_CASE("a rank that runs out of descriptors says so, wherever that happens") {
  for (const char* transport : transports) {
    bool succeeded = false;
    for (int spare = 0; spare < 20 && !succeeded; ++spare) {
      CAPTURE(transport);
      CAPTURE(spare);
      const auto outputs = run_local(3, {{"TUTTI_TRANSPORT", transport}}, [&](int rank) {
        if (rank == 1) leave_descriptors(spare);
        TestCall(*join_job(), schedule("alltoall/direct"), {}).run();
      });
      succeeded = outputs == std::vector<std::string>(3);
      CHECK((spare != 0 || !succeeded));
      if (succeeded) break;
      expect_words(outputs[1], {"Too many open files", "ulimit -n"});
      for (const int rank : {0, 2}) {
        if (!outputs[rank].empty()) expect_words(outputs[rank], {"rank 1"});
      }
    }
    CHECK(succeeded);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
