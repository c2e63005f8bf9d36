// Deaths, exits and limits among the processes of one host.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "runtime/bootstrap/launcher.hpp"
#include "tests/support/processes.hpp"
#include "tests/support/usage.hpp"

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

TEST_CASE("a rank that stays out of descriptors says so, wherever that happens") {
  constexpr int most_spare = 16;
  std::list<LocalJob> jobs;
  for (const char* transport : transports) {
    for (int spare = 0; spare <= most_spare; ++spare) {
      const char* timeout = spare == most_spare ? "60" : "4";
      jobs.emplace_back(3, Variables{{"TUTTI_TRANSPORT", transport}, {"TUTTI_TIMEOUT", timeout}},
                        [&](int rank) {
                          std::vector<runtime::Descriptor> taken;
                          if (rank == 1) taken = take_all_descriptors();
                          if (rank == 1) taken.resize(taken.size() - spare);
                          TestCall(*join_job(), schedule("alltoall/direct"), {}).run();
                        });
    }
  }
  for (int place = 0; LocalJob & job : jobs) {
    CAPTURE(place);
    const int spare = place++ % (most_spare + 1);
    const Outputs outputs = job.finish();
    if (spare == most_spare) expect_silence(outputs);
    if (spare != 0 && outputs == Outputs(3)) continue;
    expect_words(outputs[1], {"Too many open files", "ulimit -n"});
    for (const int rank : {0, 2}) {
      if (!outputs[rank].empty()) expect_words(outputs[rank], {"rank 1"});
    }
  }
}

TEST_CASE("a process of another user gets no arena, and is reached over TCP") {
  if (geteuid() != 0) {
    MESSAGE("SKIPPED: only root can run a rank as another user");
    return;
  }
  const Outputs outputs =
      run_local(2, {{"TUTTI_TRANSPORT", "shm,tcp"}, {"TUTTI_ENGINE", "interpreter"}}, [](int rank) {
        constexpr uid_t nobody = 65534;
        if (rank == 1 && (setuid(nobody) != 0 || prctl(PR_SET_DUMPABLE, 1) != 0))
          throw std::runtime_error("setuid failed");
        const auto group = join_job();
        const long own_arenas = shared_mappings();
        run_calls(*group);
        std::vector<int> owner = Internals::endpoint(*group).neighbors().introduction_for(0).lent_descriptors;
        owner.push_back(getpid());
        group->bcast(owner, 0);
        const int opened = open(fmt::format("/proc/{}/fd/{}", owner[2], owner[0]).c_str(), O_RDONLY);
        fmt::print("{} arenas mapped; over {}; rank 0's arena {}", shared_mappings() - own_arenas,
                   runtime::name_of(Internals::transports(*group).at(1 - rank)),
                   opened < 0 ? "is closed" : "opens");
        group->barrier();
      });
  expect_words(outputs[0], {"runs as another user", "0 arenas mapped; over tcp; rank 0's arena opens"});
  expect_words(outputs[1], {"runs as another user", "0 arenas mapped; over tcp; rank 0's arena is closed"});
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
