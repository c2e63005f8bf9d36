// Failures that ranks can stage as threads, so that the sanitizers see them too.
#include "tests/support/failures.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <random>

#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"
#include "tests/support/usage.hpp"

namespace tutti::testing {
namespace {

using runtime::Descriptor;

constexpr const char* transports[] = {"shm", "tcp"};

Job job_on(const char* transport, int size) { return {size, {{"TUTTI_TRANSPORT", transport}}}; }

void call(Communicator& group, const std::string& name, const CallSpec& spec = {}) {
  TestCall(group, schedule(name), spec).run();
}

/// Link set-up is a meeting of its own, so a disagreement may come before or after it.
void link_all(Communicator& group) { call(group, "alltoall/direct"); }

struct Side {
  std::string schedule;
  CallSpec spec;
  std::string shown;
};

/// Rank 1 of 3 is the odd one. A rank whose own part needs no message learns of it in its next call.
void expect_disagreement(const char* transport, bool linked, const Side& most, const Side& odd) {
  const auto errors = run_ranks(job_on(transport, 3), [&](Communicator& group) {
    if (linked) link_all(group);
    const Side& side = group.rank() == 1 ? odd : most;
    TestCall mine(group, schedule(side.schedule), side.spec);
    mine.run_on(mine.workload().input(), mine.workload().output());
    link_all(group);
  });
  for (const std::string& error : errors) expect_words(error, {"rank 1: ", most.shown, odd.shown});
}

TEST_CASE("ranks that disagree show both sides") {
  const std::string ring = "allreduce/ring";
  const std::pair<Side, Side> cases[] = {
      {{ring, {.count = 100}, "count 100,"}, {ring, {.count = 98}, "count 98,"}},
      {{ring, {.count = 5}, "count 5,"}, {ring, {.count = 0}, "count 0,"}},
      {{ring, {.count = 300000}, "count 300000,"}, {ring, {.count = 6}, "count 6,"}},
      {{ring, {.count = 300000}, "count 300000,"}, {ring, {.count = 299998}, "count 299998,"}},
      {{ring, {.type = Type::i32}, "i32"}, {ring, {.type = Type::f32}, "f32"}},
      {{ring, {.op = Op::sum}, "sum"}, {ring, {.op = Op::max}, "max"}},
      {{"bcast/binomial", {.root = 0}, "root 0"}, {"bcast/binomial", {.root = 1}, "root 1"}},
      {{"reduce/flat", {.root = 2}, "root 2"}, {"reduce/flat", {.root = 1}, "root 1"}},
      {{ring, {}, "ring"}, {"allreduce/recursive_doubling", {}, "recursive_doubling"}},
      {{"barrier/dissemination", {}, "barrier"}, {"bcast/chain", {}, "bcast"}},
  };
  // Each waits for the watchdog, so they run side by side.
  std::vector<std::jthread> runs;
  for (const char* transport : transports) {
    for (const bool linked : {false, true}) {
      runs.emplace_back([&, transport, linked] {
        for (const auto& [most, odd] : cases) expect_disagreement(transport, linked, most, odd);
      });
    }
  }
}

TEST_CASE("a rank that disagrees and leaves at once is still shown") {
  for (const char* transport : transports) {
    const auto errors = run_ranks(job_on(transport, 2), [](Communicator& group) {
      call(group, "bcast/binomial", {.count = group.rank() == 0 ? 8U : 10U});
    });
    expect_words(errors[1], {"32 bytes", "40 bytes"});
  }
}

TEST_CASE("ranks that disagree on a setting show both values") {
  const Job job{.size = 3, .customize = [](int rank, runtime::Settings& settings, auto&) {
                  settings.set("TUTTI_CHUNK_BYTES", rank == 2 ? "4K" : "8192");
                }};
  for (const std::string& error : run_ranks(job, link_all))
    expect_words(error, {"rank 0 has TUTTI_CHUNK_BYTES=8192", "rank 2 has TUTTI_CHUNK_BYTES=4096"});
}

TEST_CASE("one rank that fails in set-up fails all, with its reason") {
  const Job job{.size = 4, .customize = [](int rank, runtime::Settings& settings, auto&) {
                  if (rank == 2) settings.set("TUTTI_CREDITS", "3");
                }};
  const auto errors = run_ranks(job, link_all);
  for (const std::string& error : errors) expect_words(error, {"TUTTI_CREDITS is '3'"});
  expect_words(errors[0], {"rank 2 failed during set-up"});
}

TEST_CASE("ranks with no transport in common say why") {
  Job job = job_on("shm", 2);
  job.customize = [](int rank, runtime::Settings& settings, auto&) { settings.host = std::to_string(rank); };
  for (const std::string& error : run_ranks(job, link_all))
    expect_words(error, {"no transport reaches", "on another host"});
}

TEST_CASE("a time-out gives the call, the file and line, and the peer") {
  for (const char* transport : transports) {
    Milestone reported;
    Job job = job_on(transport, 2);
    job.settings["TUTTI_TIMEOUT"] = "1";
    Milestone ready;
    const auto errors = run_ranks(job, [&](Communicator& group) {
      TestCall mine(group, schedule("allreduce_ring"), {.count = 8});
      ready.meet(2);
      mine.run();
      if (group.rank() == 1) reported.await();
      const std::string error = error_of([&] { mine.run(); });
      reported.pass();
      throw std::runtime_error(error);
    });
    expect_words(errors[0], {"timed out (TUTTI_TIMEOUT=1)", "call 1 (", "count 8",
                             "allreduce_ring.tutti:", fmt::format("receive from rank 1 over {}", transport),
                             "has not started this call"});
    expect_words(errors[1], {"timed out"});
  }
}

TEST_CASE("a rank that leaves early is named") {
  for (const char* transport : transports) {
    const auto errors = run_ranks(job_on(transport, 4), [](Communicator& group) {
      call(group, "allreduce/ring", {.count = 8});
      if (group.rank() != 2) call(group, "allreduce/ring", {.count = 8});
    });
    for (const int rank : {0, 1, 3})
      expect_words(errors[rank], {"rank 2 (pid ", "left the group after 1 calls"});
  }
}

TEST_CASE("a failed group stays failed, and frees what it held") {
  for (const char* transport : transports) {
    const long descriptors_before = open_descriptors();
    Milestone steps;
    const auto measure = [&](const Communicator& group, int step) {
      steps.meet(4 * step + 2);
      const long held = group.rank() == 0 ? shared_mappings() + open_descriptors() : 0;
      steps.meet(4 * step + 4);
      return held;
    };
    expect_success(job_on(transport, 2), [&](Communicator& group) {
      TestCall mine(group, schedule("allreduce/ring"), {.count = 100000});
      mine.run();
      const long held = measure(group, 0);
      if (group.rank() == 1) group.abort("the disk is on fire");
      const std::string error = error_of([&] { mine.run(); });
      expect_words(error, {"the disk is on fire"});
      CHECK(error_of([&] { mine.run(); }) == error);
      CHECK(error_of([&] { mine.start(); }) == error);
      CHECK(error_of([&] { link_all(group); }) == error);
      CHECK(Internals::transports(group).empty());
      const long freed = held - measure(group, 1);
      // Over shared memory, a group has no mapping or descriptor of its own.
      if (group.rank() == 0) CHECK(freed == (transport == std::string{"tcp"} ? 2 : 0));
    });
    CHECK(open_descriptors() == descriptors_before);
    CHECK(shared_mappings() == 0);
  }
}

TEST_CASE("a failure ends every queued call, also under the progress thread") {
  for (const char* transport : transports) {
    Job job = job_on(transport, 2);
    job.settings["TUTTI_PROGRESS_THREAD"] = "1";
    Milestone started;
    expect_success(job, [&](Communicator& group) {
      if (group.rank() == 1) {
        started.await();
        return group.abort("no more input");
      }
      TestCall first(group, schedule("allreduce/ring"), {.count = 100000});
      TestCall second(group, schedule("barrier/dissemination"), {});
      first.start();
      second.start();
      started.pass();
      await([&] { return !second.pending(); });
      expect_words(error_of([&] { second.finish(); }), {"rank 1", "no more input"});
      expect_words(error_of([&] { first.finish(); }), {"rank 1", "no more input"});
    });
  }
}

Descriptor dial(const runtime::SocketAddress& address, const std::string& bytes) {
  Descriptor line{socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  CHECK(connect(line.get(), address.get(), address.length) == 0);
  send(line.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return line;
}

/// How many bytes came before the other end hung up; -1 if it did not.
long bytes_until_dropped(const Descriptor& line) {
  std::array<char, 256> room{};
  for (long total = 0;;) {
    pollfd ready{line.get(), POLLIN, 0};
    if (poll(&ready, 1, 30000) != 1) return -1;
    const ssize_t count = recv(line.get(), room.data(), room.size(), 0);
    if (count <= 0) return total;
    total += count;
  }
}

void pester(const runtime::SocketAddress& address, const runtime::Contact& self, std::uint64_t peer) {
  std::mt19937 random(1);
  std::string noise(5000, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  const runtime::Greeting wrong_secret{.from = peer, .to = self.id, .secret = {self.secret[0], 1}};
  const runtime::Greeting wrong_process{.from = peer, .to = self.id + 2, .secret = self.secret};
  for (const std::string& bytes : {noise, wrong_secret.encode(), wrong_process.encode()})
    CHECK(bytes_until_dropped(dial(address, bytes)) == 0);

  const std::string greeting = runtime::Greeting{.from = 7, .to = self.id, .secret = self.secret}.encode();
  for (const std::string& garbled : {std::string("\xff\xff\xff\xff"), std::string("\1\0\0\0\2", 5),
                                     std::string("\11\0\0\0", 4) + std::string(9, 'x')})
    CHECK(bytes_until_dropped(dial(address, greeting + garbled)) >= std::ssize(greeting));
}

TEST_CASE("stray, garbled and wrong-secret connections harm nothing") {
  expect_success(job_on("tcp", 2), [](Communicator& group) {
    const runtime::Contact& self = Internals::endpoint(group).contact();
    std::vector<Descriptor> silent;
    const auto disturb = [&] {
      if (group.rank() != 0) return;
      const std::uint16_t port = Internals::endpoint(group).control().listen_for(self);
      for (const auto& address : {runtime::SocketAddress::of_process(self.id),
                                  runtime::SocketAddress::of(runtime::IpAddress::loopback(), port)}) {
        for (int i = 0; i < 80; ++i) silent.push_back(dial(address, i % 2 == 0 ? "" : "GET / HTTP/1.0\r\n"));
        pester(address, self, Internals::members(group).contact(1).id);
      }
    };
    for (int round = 0; round < 2; ++round) {
      disturb();
      call(group, "allreduce/ring", {.count = 50000});
    }
    if (!silent.empty()) CHECK(bytes_until_dropped(silent.front()) == 0);
  });
}

}  // namespace
}  // namespace tutti::testing
