// What a job on one host costs: shared memory, scratch, copies, descriptors and system calls.
#include <fmt/core.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <tutti/memory.hpp>

#include "tests/support/processes.hpp"
#include "tests/support/usage.hpp"

namespace tutti::testing {
namespace {

TEST_SUITE_BEGIN("local");

constexpr std::int64_t mebibyte = 1 << 20;

/// Runs `body` on every rank, expects silence from all but rank 0, and returns the number that it gives
/// there.
std::int64_t measure(int size, const std::function<std::int64_t(Communicator&)>& body,
                     Variables variables = {}) {
  variables.try_emplace("TUTTI_ENGINE", "interpreter");
  const std::vector<std::string> outputs = run_local(size, variables, [&](int rank) {
    const std::int64_t figure = body(*join_job());
    if (rank == 0) fmt::print("{}", figure);
  });
  for (int rank = 1; rank < size; ++rank) CHECK(outputs[rank] == "");
  REQUIRE_MESSAGE(outputs[0].find_first_not_of("-0123456789") == std::string::npos, outputs[0]);
  return std::stoll(outputs[0]);
}

std::int64_t over_all(Communicator& group, std::int64_t own, Op op) {
  std::vector<std::int64_t> values{own};
  group.allreduce(values, op);
  return values[0];
}

/// The pages of this process's arenas that anybody has touched. Throws if another user could open one.
std::int64_t own_shared_bytes(const Communicator& group) {
  const runtime::Packet files = Internals::endpoint(group).neighbors().introduction_for(0);
  std::int64_t bytes = 0;
  for (const int file : files.lent_descriptors) {
    struct stat status{};
    if (fstat(file, &status) != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0 || status.st_nlink != 0)
      throw std::runtime_error("an arena has a name, or is open to other users");
    bytes += status.st_blocks * 512;
  }
  return bytes;
}

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

std::int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

void alltoalls(Communicator& group, std::size_t row_bytes, int calls) {
  const std::vector<char> input(row_bytes * group.size(), static_cast<char>(group.rank()));
  std::vector<char> output(input.size());
  for (int call = 0; call < calls; ++call) group.alltoall(input, output);
  for (int peer = 0; peer < group.size(); ++peer) {
    if (output[peer * row_bytes] != static_cast<char>(peer)) throw std::runtime_error("wrong data");
  }
}

/// The files that a rank has inherited from the test don't count, but for the standard three and its
/// launcher's.
void limit_descriptors(rlim_t most) {
  most += open_descriptors() - 4;
  const rlimit limit{most, most};
  setrlimit(RLIMIT_NOFILE, &limit);
}

TEST_CASE("16 ranks with 16 communicators hold under 64 MiB of shared memory") {
  const std::int64_t bytes = measure(16, [](Communicator& world) {
    std::vector<Communicator> copies;
    // Enough calls to touch every line of every ring.
    for (int copy = 0; copy < 16; ++copy) alltoalls(copies.emplace_back(world.duplicate()), 32'000, 17);
    return over_all(world, own_shared_bytes(world), Op::sum);
  });
  MESSAGE((bytes / mebibyte), " MiB");
  CHECK(bytes < 64 * mebibyte);
}

TEST_CASE("256 ranks hold under 256 MiB of shared memory") {
  const std::int64_t bytes = measure(256, [](Communicator& world) {
    world.use(Schedule::load("alltoall/direct"));
    alltoalls(world, 512, 9);
    return over_all(world, own_shared_bytes(world), Op::sum);
  });
  MESSAGE((bytes / mebibyte), " MiB");
  CHECK(bytes < 256 * mebibyte);
}

TEST_CASE("only a process that has sent much pays for a long rotation of slots") {
  const auto shared_bytes_after = [](int calls) {
    return measure(2, [&](Communicator& world) {
      std::vector<std::uint8_t> row(32 << 10);
      for (int call = 0; call < calls; ++call) {
        world.bcast(row, 0);
        world.barrier();
      }
      return own_shared_bytes(world);
    });
  };
  CHECK(shared_bytes_after(200) < mebibyte / 2);
  const bool is_crowded =
      measure(2, [](Communicator& world) { return Internals::members(world).crowded; }) != 0;
  CHECK((shared_bytes_after(400) < 2 * mebibyte) == is_crowded);
}

TEST_CASE("two ranks that only exchange data need no rotation of slots") {
  const std::int64_t bytes = measure(2, [](Communicator& world) {
    alltoalls(world, 32 << 10, 400);
    return own_shared_bytes(world);
  });
  CHECK(bytes < mebibyte / 2);
}

TEST_CASE("a bcast or an allgather copies its bytes into shared memory once, up to 64 ranks") {
  for (const int size : {3, 8, 64}) {
    const std::int64_t most_copies = measure(size, [](Communicator& world) {
      std::int64_t copies = 0;
      for (const std::int64_t bytes : {256, 4096, 262'144}) {
        std::vector<char> row(bytes);
        std::vector<char> rows(bytes * world.size());
        const auto count_copies = [&](const std::function<void()>& call) {
          const std::uint64_t before = Internals::traffic(world).shared_memory_bytes;
          call();
          const auto copied =
              static_cast<std::int64_t>(Internals::traffic(world).shared_memory_bytes - before);
          copies = std::max(copies, (copied + bytes - 1) / bytes);
        };
        count_copies([&] { world.bcast(row, 1); });
        count_copies([&] { world.allgather(row, rows); });
      }
      return over_all(world, copies, Op::max);
    });
    CHECK(most_copies == 1);
  }
}

TEST_CASE("scratch and spills go back to the system once short calls follow") {
  for (const char* transport : {"shm", "tcp"}) {
    const auto body = [](Communicator& world) {
      std::vector<float> input(32 * mebibyte, 1);
      std::vector<float> output(world.rank() == 0 ? input.size() : 0, 1);
      std::vector<Communicator> copies;
      const std::int64_t before = resident_bytes();
      for (int copy = 0; copy < 4; ++copy) {
        Communicator& group = copies.emplace_back(world.duplicate());
        // An inner rank of this tree sums in scratch, and an exchange in place spills.
        group.use(Schedule::load("reduce/knomial").with("radix", "2"));
        group.use(Schedule::load("allreduce/recursive_doubling"));
        copy == 0 ? group.allreduce(input) : group.reduce(input, output, Op::sum, 0);
      }
      for (int call = 0; call < 10; ++call) world.barrier();
      return over_all(world, resident_bytes() - before, Op::max);
    };
    CHECK(measure(4, body, {{"TUTTI_TRANSPORT", transport}}) < 32 * mebibyte);
  }
}

TEST_CASE("long calls that keep coming between short ones keep their scratch") {
  const std::int64_t faults = measure(4, [](Communicator& world) {
    // With huge pages, scratch that came back would cost only a few faults.
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    const std::vector<float> input(4 * mebibyte, 1);
    std::vector<float> output(input.size(), 1);
    world.use(Schedule::load("reduce/knomial").with("radix", "2"));
    std::int64_t before = 0;
    for (int round = 0; round < 6; ++round) {
      if (round == 2) before = page_faults();
      world.reduce(input, output, Op::sum, 0);
      for (int call = 0; call < 50; ++call) world.barrier();
    }
    return over_all(world, page_faults() - before, Op::max);
  });
  CHECK(faults < 16 * mebibyte / getpagesize());
}

TEST_CASE("an alltoall on 32 ranks needs under 100 descriptors") {
  const auto outputs = run_local(32, {}, [](int) {
    limit_descriptors(100);
    alltoalls(*join_job(), 1000, 1);
  });
  for (const std::string& output : outputs) CHECK(output == "");
}

TEST_CASE("1,000 communicators can wait for a late peer, with no descriptor each") {
  const SharedMilestone started;
  const std::int64_t right = measure(2, [&](Communicator& world) {
    limit_descriptors(64);
    std::vector<Communicator> copies;
    std::vector<std::vector<int>> values(1000, std::vector<int>(100, 1));
    std::vector<Request> requests;
    requests.reserve(values.size());
    if (world.rank() == 1) started->await();
    for (std::vector<int>& own : values)
      requests.push_back(copies.emplace_back(world.duplicate()).start().allreduce(own));
    started->pass();
    for (Request& request : requests) request.wait();
    return std::ranges::count(values, std::vector<int>(100, 2));
  });
  CHECK(right == 1000);
}

/// From now on, any system call of this thread but these few kills the process.
void forbid_system_calls() {
  std::vector<sock_filter> filter{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const std::uint32_t allowed : {SYS_write, SYS_exit_group, SYS_brk, SYS_clock_gettime, SYS_futex}) {
    filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed, 0, 1));
    filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
    throw std::runtime_error("there is no seccomp");
}

TEST_CASE("a communicator is made, used and freed with no system call, and its sender waits for nobody") {
  const SharedMilestone steps;
  const auto outputs = run_local(2, {{"TUTTI_ENGINE", "interpreter"}}, [&](int rank) {
    const auto world = join_job();
    std::vector<int> values(100);
    world->bcast(values, 0);
    // The receiver starts when the sender is done, so that neither has to wait.
    steps->meet(2);
    if (rank == 1) steps->await(3);
    forbid_system_calls();
    bool right = true;
    for (int round = 0; round < 20; ++round) {
      values.back() = rank == 0 ? round : -1;
      world->duplicate().bcast(values, 0);
      right &= values.back() == round;
    }
    steps->pass();
    _exit(right && write(STDOUT_FILENO, "done", 4) == 4 ? 0 : 1);
  });
  for (const std::string& output : outputs) CHECK(output == "done");
}

TEST_CASE("the rings of freed communicators are used again") {
  const std::int64_t growth = measure(3, [](Communicator& world) {
    const std::int64_t before = own_shared_bytes(world);
    for (int round = 0; round < 1000; ++round) {
      Communicator copy = world.duplicate();
      alltoalls(copy, round % 100 + 1, round % 7 + 1);
    }
    return over_all(world, own_shared_bytes(world) - before, Op::max);
  });
  CHECK(growth < mebibyte);
}

TEST_CASE("a forked child can neither change nor free its parent's memory from the allocator") {
  Vector<int> values(mebibyte, 1);
  Process child({}, [&] {
    if (values.back() != 1) throw std::runtime_error("the child sees other data");
    values.front() = 2;
    values = Vector<int>(values.size(), 3);
  });
  CHECK(child.finish() == "");
  CHECK(values.front() == 1);
  CHECK(values.back() == 1);
}

TEST_SUITE_END();

}  // namespace
}  // namespace tutti::testing
