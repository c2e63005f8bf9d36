// What happens to a process at any moment: it is stopped, it exits, it forks, or it meets a limit.
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <list>

#include "tests/support/folder.hpp"
#include "tests/support/processes.hpp"

namespace tutti::testing {
namespace {

using namespace std::chrono_literals;

TEST_SUITE_BEGIN("interruptions");

/// For processes that are forked later.
class SharedIds {
 public:
  std::atomic<pid_t>& operator[](int rank) const {
    return reinterpret_cast<std::atomic<pid_t>*>(memory_.data())[rank];
  }

  [[nodiscard]] pid_t await(int rank) const {
    testing::await([&] { return (*this)[rank] != 0; });
    return (*this)[rank];
  }

 private:
  runtime::Mapping memory_{runtime::make_shared_file(4096), 4096};
};

TEST_CASE("time for which all ranks are stopped does not count, in a call or in set-up") {
  const SharedIds ids;
  const SharedMilestone continued;
  std::list<LocalJob> jobs;
  for (const char* transport : {"shm", "tcp"}) {
    // The late rank keeps the other waiting for the exchange, for a link, or for a message.
    for (int late_step = 0; late_step < 3; ++late_step) {
      const int first = 2 * static_cast<int>(jobs.size());
      jobs.emplace_back(2, Variables{{"TUTTI_TRANSPORT", transport}, {"TUTTI_TIMEOUT", "2"}}, [&](int rank) {
        std::unique_ptr<Communicator> group;
        for (int step = 0; step < 3; ++step) {
          if (step == late_step) ids[first + rank] = getpid();
          if (step == late_step && rank == 1) continued->await();
          step == 0 ? void(group = join_job()) : group->barrier();
        }
      });
    }
  }
  std::vector<pid_t> all(2 * jobs.size());
  for (int place = 0; place < std::ssize(all); ++place) all[place] = ids.await(place);
  std::this_thread::sleep_for(50ms);
  suspend(all, 2200ms);
  std::this_thread::sleep_for(300ms);
  continued->pass();
  for (LocalJob& job : jobs) expect_silence(job.finish());
}

TEST_CASE("exit from a signal handler or another thread ends a rank whose communicator is static") {
  std::list<LocalJob> jobs;
  const auto start = [&](const char* activity, const char* way, int microseconds) {
    const Variables variables{{"TUTTI_TRANSPORT", jobs.size() % 2 == 0 ? "shm" : "tcp"},
                              {"TUTTI_PROGRESS_THREAD", jobs.size() % 3 == 0 ? "1" : "0"},
                              {"TUTTI_ENGINE", "interpreter"},
                              {"TUTTI_TIMEOUT", "20"}};
    jobs.emplace_back(2, variables, [&](int) {
      execl(TUTTI_BINARY_DIR "/test-bin/exiting_rank", "exiting_rank", activity, way,
            std::to_string(microseconds).c_str(), nullptr);
    });
  };
  for (int turn = 0; turn < 4; ++turn) {
    for (const char* activity : {"calling", "waiting", "testing"}) start(activity, "signal", 500 << 2 * turn);
  }
  for (int turn = 1; turn <= 16; ++turn) start("churning", "signal", 2500 * turn);
  // By then the call waits. Before that, its thread would be left using a static that has been destroyed.
  for (int turn = 0; turn < 2; ++turn) start("calling", "thread", 900'000);
  for (LocalJob& job : jobs) {
    const Outputs outputs = job.finish();
    CHECK(outputs[0] == "");
    expect_words(outputs[1], {"error: ", "rank 0"});
    CHECK(outputs[1].find("timed out") == std::string::npos);
  }
}

TEST_CASE("a rank that has freed its communicators may end by _exit while its context lives") {
  expect_silence(run_local(3, {}, [](int rank) {
    const Context context{Context::Options{}};
    std::optional world = Communicator::from_launcher(context);
    world->use(Schedule::load("reduce/flat"));
    std::vector<int> values{1};
    world->reduce(values, Op::sum, 0);
    world->barrier();
    // Long enough for the root to look for deaths among the ranks that it is not waiting for.
    if (rank == 2) std::this_thread::sleep_for(1500ms);
    world->reduce(values, Op::sum, 0);
    world.reset();
    if (rank == 1) _exit(0);
  }));
}

bool succeeds_in_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    work();
    std::exit(0);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

void make_first_calls(int variant) {
  Communicator alone(Exchange{});
  Vector<float> values(1 + variant % 3 * 10'000);
  alone.use(Schedule::load("allreduce/knomial").with("radix", 2 + variant));
  alone.allreduce(values);
  alone.bcast(values, 0);
}

TEST_CASE("a child can use Tutti whatever another thread was doing at the fork") {
  const auto body = [] {
    make_first_calls(0);
    const std::jthread other([](const std::stop_token& stop) {
      for (int variant = 0; !stop.stop_requested(); ++variant) make_first_calls(variant);
    });
    for (int child = 0; child < 100; ++child) {
      if (!succeeds_in_child([] { make_first_calls(1'000'000); }))
        return fmt::print("child {} failed", child);
    }
  };
  CHECK(Process({{"TUTTI_ENGINE", "interpreter"}}, body).finish() == "");
}

TEST_CASE("a child drops its parent's pending call, and is refused one that would wait") {
  const SharedMilestone has_forked;
  expect_silence(run_local(2, {{"TUTTI_PROGRESS_THREAD", "1"}}, [&](int rank) {
    auto world = join_job();
    Communicator unused = world->duplicate();
    if (rank == 1) has_forked->await();
    Request request = world->start().barrier();
    const auto in_child = [&] {
      const Request dropped = std::move(request);
      world.reset();
    };
    const auto assign_in_child = [&] { request = Request{}; };
    const auto call_in_child = [&] {
      if (error_of([&] { unused.bcast(std::span{&rank, 1}, 1); }).find("forked child") == std::string::npos)
        _exit(1);
    };
    for (int child = 0; rank == 0 && child < 20; ++child) {
      if (!succeeds_in_child(in_child)) fmt::print("child {} failed", child);
    }
    if (rank == 0 && !succeeds_in_child(assign_in_child)) fmt::print("the assignment failed");
    has_forked->pass();
    request.wait();
    if (rank == 0 && !succeeds_in_child(call_in_child)) fmt::print("the call was not refused");
    world->barrier();
  }));
}

TEST_CASE("a child frees a buffer that its parent has freed and used again") {
  const SharedMilestone is_reused;
  const auto body = [&] {
    // The pages of a buffer this long go back to the system as soon as it is freed.
    std::optional<Vector<char>> buffer(32 << 20);
    const pid_t child = fork();
    if (child == 0) is_reused->await();
    buffer.reset();
    if (child == 0) _exit(0);
    const Vector<char> next(32 << 20, 'x');
    is_reused->pass();
    int status = -1;
    if (waitpid(child, &status, 0) != child || status != 0) fmt::print("the child ended with {}", status);
  };
  CHECK(Process({}, body).finish() == "");
}

void set_limit(int resource, rlim_t most) {
  const rlimit limit{most, most};
  setrlimit(static_cast<decltype(RLIMIT_AS)>(resource), &limit);
}

TEST_CASE("a limit on files leaves short calls alone, ends a trace, and refuses what needs more") {
  const Folder folder;
  const Outputs outputs = run_local(2, {{"TUTTI_TRACE", folder.at("trace.json")}}, [](int) {
    set_limit(RLIMIT_FSIZE, 100 << 10);
    const auto group = join_job();
    for (int call = 0; call < 1000; ++call) group->barrier();
    fmt::print("{}\n", error_of([] { Vector<char>(1 << 20); }));
    run_calls(*group);
  });
  for (const std::string& output : outputs)
    expect_words(output,
                 {"the trace ends here", "out of memory for 1048576 elements", "error: ", "ulimit -f"});
}

TEST_CASE("under a limit on files, shuttles leave the room to what a call needs") {
  constexpr int ranks = 16;
  const Outputs outputs = run_local(ranks, {{"TUTTI_SCHEDULE", "alltoall/direct"}}, [](int) {
    set_limit(RLIMIT_FSIZE, 600 << 10);
    const auto group = join_job();
    const std::vector<char> input(std::size_t{4096} * ranks, 'x');
    std::vector<char> output(input.size());
    for (int call = 0; call < 10; ++call) group->alltoall(input, output);
    fmt::print("{}", output == input ? "right" : "wrong");
  });
  for (const std::string& output : outputs) CHECK(output == "right");
}

TEST_CASE("however little memory a limit leaves, a prepared call runs") {
  if (!TUTTI_HAS_JIT) {
    MESSAGE("SKIPPED: this build has no JIT");
    return;
  }
  for (const int resource : {RLIMIT_AS, RLIMIT_DATA}) {
    std::string engines;
    for (rlim_t spare = 4 << 20; spare < 1 << 30 && !engines.ends_with("jit\njit\n");
         spare += spare / 32 + (2 << 20)) {
      const auto body = [&] {
        const auto group = join_job();
        std::array<rlim_t, 6> pages{};
        std::ifstream statm("/proc/self/statm");
        for (rlim_t& count : pages) statm >> count;
        set_limit(resource, pages[resource == RLIMIT_AS ? 0 : 5] * getpagesize() + spare);
        std::vector<int> values(10);
        fmt::print("{}\n", name_of(group->prepare().allreduce(values).engine));
        group->allreduce(values);
      };
      const std::string output = Process({{"TUTTI_CACHE_BYTES", "0"}}, body).finish();
      if (output != "jit\n")
        expect_words(output, {"ulimit -v", "calls run on the interpreter\ninterpreter\n"});
      engines += output;
    }
    CHECK(engines.ends_with("interpreter\njit\njit\n"));
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
