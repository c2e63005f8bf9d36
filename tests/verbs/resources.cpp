// What calls cost in work requests and registrations, and how they fail when the device or its memory does.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <barrier>
#include <list>

#include "runtime/api/internals.hpp"
#include "tests/verbs/scenarios/scenarios.hpp"
#include "tests/verbs/strict/job.hpp"

using namespace tutti;
using namespace tutti::testing;
using namespace tutti::testing::strict;
using runtime::Traffic;

namespace {

/// Checks the runtime's own counts against the device's.
Traffic steady_traffic(Communicator& group, Host& host, const char* name, const CallSpec& spec, int calls) {
  TestCall call(group, schedule(name), spec);
  call.run();
  const Record before = host.record();
  const Traffic traffic = traffic_of(group, [&] {
    for (int i = 0; i < calls; ++i) call.run();
  });
  const Record after = host.record();
  CHECK(after.work_requests - before.work_requests == traffic.work_requests);
  CHECK(after.post_calls - before.post_calls == traffic.post_calls);
  CHECK(after.registrations == before.registrations);
  CHECK(traffic.work_requests == traffic.messages + traffic.credit_messages);
  CHECK(after.signalled - before.signalled <= traffic.work_requests / 8);
  return traffic;
}

void allow_long_messages(int /*rank*/, HostSpec& host, runtime::Settings& /*settings*/) {
  host.devices[0].ports[0].max_message_bytes = 1 << 30;
}

Cluster with_lock_limit(std::size_t bytes) {
  return {.settings = {{"TUTTI_LOG", "off"}},
          .customize = [=](int rank, HostSpec& host, runtime::Settings& settings) {
            allow_long_messages(rank, host, settings);
            host.lock_limit = bytes;
          }};
}

/// Rank 1's device suffers `fault` between calls. Every rank must fail with this reason.
void expect_failure(std::uint64_t count, const std::function<void(Host&)>& fault, const char* reason) {
  CAPTURE(count);
  const std::vector<std::string> errors = run_ranks({.size = 3}, [&](Communicator& group, Host& host) {
    TestCall call(group, schedule("allreduce/ring"), {.count = count});
    call.run();
    if (group.rank() == 1) fault(host);
    for (int i = 0; i < 10; ++i) call.run();
  });
  for (const std::string& error : errors) CHECK_MESSAGE(error.find(reason) != std::string::npos, error);
}

}  // namespace

TEST_CASE("a short message is one work request, and few are signalled or only return credit") {
  constexpr int calls = 480;
  expect_success({.size = 4}, [](Communicator& group, Host& host) {
    const Traffic both_ways = steady_traffic(group, host, "allreduce/recursive_doubling", {}, calls);
    CHECK(both_ways.messages == 2 * calls);
    CHECK(both_ways.credit_messages == 0);
    const Traffic ring = steady_traffic(group, host, "allgather/ring", {}, calls);
    CHECK(ring.messages == 3 * calls);
    CHECK(ring.credit_messages < ring.messages / 8);
  });
  expect_success({}, [](Communicator& group, Host& host) {
    const Traffic one_way = steady_traffic(group, host, "bcast/binomial", {}, calls);
    CHECK(one_way.messages == (group.rank() == 0 ? calls : 0));
    CHECK(one_way.credit_messages < calls / 8);
  });
}

TEST_CASE("a step's messages to one peer take one post call") {
  const dsl::Definition twice = dsl::load_text({"twice.tutti", R"(
    alltoall twice {
      copy input[rank] to output[rank]
      step { send input[1 - rank] to 1 - rank; signal 1 - rank; recv output[1 - rank] from 1 - rank; wait 1 - rank }
    })"},
                                               {})
                                    .at(0);
  for (const Engine engine : {Engine::interpreter, Engine::jit}) {
    expect_success({}, [&](Communicator& group, Host&) {
      TestCall call(group, twice, {.engine = engine});
      call.run();
      const Traffic traffic = traffic_of(group, [&] {
        for (int i = 0; i < 5; ++i) call.run();
      });
      CHECK(traffic.work_requests == 10);
      CHECK(traffic.post_calls == 5);
    });
  }
}

TEST_CASE("an 8-byte allreduce posts one work request, and allocates and registers nothing") {
  expect_success({}, [](Communicator& group, Host&) { check_cost_of_short_allreduce(group); });
}

TEST_CASE("in steady state no call registers or allocates anything, whatever its memory and length") {
  expect_success({.size = 3}, [](Communicator& group, Host& host) {
    for (const char* name : {"allreduce/rabenseifner", "alltoall/bruck"}) {
      for (const std::uint64_t count : {500, 9000, 100'000}) {
        for (const bool stable : {false, true}) {
          INFO(std::string{name}, ", count ", count, ", stable ", stable);
          TestCall call(group, schedule(name), {.count = count, .stable = stable});
          const auto run = [&] { call.run_on(call.workload().input(), call.workload().output()); };
          for (int i = 0; i < 3; ++i) run();
          const std::uint64_t registrations = host.record().registrations;
          CHECK(fewest_allocations_in(run) == 0);
          CHECK(host.record().registrations == registrations);
        }
      }
    }
  });
}

TEST_CASE("memory is registered with relaxed ordering, unless the settings forbid it") {
  for (const bool relaxed : {true, false}) {
    expect_success(
        {.settings = {{"TUTTI_VERBS_RELAXED_ORDERING", relaxed ? "" : "0"}}},
        [&](Communicator& group, Host& host) {
          TestCall(group, schedule("alltoall/direct"), {.count = 50'000, .stable = true}).run();
          CHECK(host.record().relaxed_registrations == (relaxed ? host.record().registrations : 0));
        });
  }
}

TEST_CASE("with pages of 64 KiB a link's rings take one, and a 40-rank all-to-all fits 8 MiB" *
          doctest::test_suite("slow")) {
  constexpr std::size_t page = 64 << 10;
  const auto large_pages = [](int, HostSpec& host, runtime::Settings&) { host.page_bytes = page; };
  expect_success({.customize = large_pages}, [](Communicator& group, Host& host) {
    TestCall(group, schedule("allreduce/recursive_doubling"), {}).run();
    // The others are the device's: its queue pair and its completion queue.
    CHECK(host.pinned_bytes() == 3 * page);
  });
  expect_success({.size = 40, .customize = large_pages}, [](Communicator& group, Host&) {
    TestCall(group, schedule("alltoall/direct"), {.count = 9000}).run();
  });
}

TEST_CASE("stable memory is registered once, and long messages between such buffers copy nothing") {
  expect_success({.size = 3}, [](Communicator& group, Host& host) {
    check_stable_buffers_copy_nothing(group);
    TestCall call(group, schedule("alltoall/direct"), {.count = 50'000, .stable = true});
    const std::uint64_t before = host.record().registrations;
    const Traffic traffic = traffic_of(group, [&] {
      for (int i = 0; i < 3; ++i) call.run();
    });
    CHECK(host.record().registrations - before - traffic.registrations == 2);
  });
}

TEST_CASE("peers may write only to memory that receives, and only if it is stable") {
  constexpr std::size_t bytes = 400'000;
  expect_success({.customize = allow_long_messages}, [](Communicator& group, Host& host) {
    for (const bool stable : {true, false}) {
      TestCall call(group, schedule("alltoall/direct"),
                    {.count = bytes / 2, .type = Type::u8, .stable = stable});
      CHECK(traffic_of(group, [&] { call.run(); }).staged_bytes == (stable ? 0 : bytes));
      CHECK(host.exposed_bytes({call.workload().input(), bytes}) == 0);
      CHECK(host.exposed_bytes({call.workload().output(), bytes}) == (stable ? bytes : 0));
    }
  });
}

TEST_CASE("a buffer that is mapped anew at the same address sends its new data") {
  expect_success({.customize = allow_long_messages}, [](Communicator& group, Host& host) {
    send_remapped_buffer(group, [&](std::span<const std::byte> memory) { host.unmap(memory); });
  });
}

TEST_CASE("buffers beyond the limit on locked memory are copied") {
  for (const std::size_t limit : {600 << 10, 2 << 20}) {
    expect_success(with_lock_limit(limit), [](Communicator& group, Host&) {
      for (const bool stable : {true, false})
        TestCall(group, schedule("alltoall/direct"), {.count = 400'001, .stable = stable}).run();
    });
  }
}

TEST_CASE("stable buffers leave locked memory for the links that come later") {
  expect_success(with_lock_limit(2 << 20), [](Communicator& group, Host&) {
    std::list<TestCall> calls;
    for (int buffer = 0; buffer < 32; ++buffer)
      calls.emplace_back(group, schedule("bcast/binomial"), CallSpec{.count = 70'000, .stable = true}).run();
    std::list<Communicator> later;
    for (int link = 0; link < 4; ++link) later.emplace_back(group.duplicate()).barrier();
  });
}

TEST_CASE("stable memory that outlives its contexts stays registered with none of them") {
  Vector<char> kept(1 << 20);
  std::weak_ptr<runtime::Verbs> device;
  expect_success({}, [&](Communicator& group, Host& host) {
    Vector<char> own(kept.size());
    group.bcast(group.rank() == 0 ? kept : own, 0);
    CHECK(host.pinned_bytes() >= kept.size());
    if (group.rank() == 0) device = api::Internals::endpoint(group).options().verbs;
  });
  CHECK(device.expired());
}

TEST_CASE("too little locked memory is reported with the limit, the need and the remedy") {
  const auto call = [](Communicator& group, Host&) {
    TestCall(group, schedule("allreduce/ring"), {.count = 9000}).run();
  };
  for (const auto& [kibibytes, need] : {std::pair{64, "77"}, std::pair{16, "36"}}) {
    const std::string message = "limit on locked memory is " + std::to_string(kibibytes) +
                                " KiB, and this process needs at least " + need +
                                " KiB. Raise it with `ulimit -l";
    for (const std::string& error : run_ranks(with_lock_limit(kibibytes << 10), call))
      CHECK_MESSAGE(error.find(message) != std::string::npos, error);
  }
}

TEST_CASE("a fatal asynchronous event fails every rank, by its name") {
  for (const ibv_event_type event : {IBV_EVENT_QP_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_DEVICE_FATAL})
    expect_failure(3, [&](Host& host) { host.raise(event); }, ibv_event_type_str(event));
}

TEST_CASE("a refused work request fails every rank, and never gives a wrong result") {
  for (const std::uint64_t count : {3, 60'000}) {
    for (std::uint64_t accepted = 0; accepted < 8; ++accepted)
      expect_failure(count, [&](Host& host) { host.refuse_request_after(accepted); }, "can't post");
  }
}

TEST_CASE("a cut link fails every rank, also one that lost a message and waits on another link") {
  for (const std::uint64_t count : {3, 60'000})
    expect_failure(count, [](Host& host) { host.unplug(); }, ibv_wc_status_str(IBV_WC_RETRY_EXC_ERR));
}

TEST_CASE("a sender that frees its group at once still delivers") {
  std::barrier sent(2);
  expect_success({}, [&](Communicator& group, Host&) {
    std::optional<Communicator> copy = group.duplicate();
    TestCall call(*copy, schedule("bcast/binomial"), {.count = 100});
    call.run();
    if (group.rank() == 1) sent.arrive_and_wait();
    for (int i = 0; i < 10; ++i) call.run();
    copy.reset();
    if (group.rank() == 0) sent.arrive_and_wait();
  });
}

TEST_CASE("a sender that leaves at once still delivers a last message that was lost, signalled or not") {
  for (int earlier_calls = 1; earlier_calls <= 32; ++earlier_calls) {
    expect_success({}, [&](Communicator& group, Host& host) {
      TestCall call(group, schedule("bcast/binomial"), {.count = 100});
      for (int i = 0; i < earlier_calls; ++i) call.run();
      if (group.rank() == 0) host.lose_request_after(0);
      call.run();
    });
  }
}

TEST_CASE("a forked child does not release its parent's verbs objects") {
  Fabric fabric(1);
  const std::shared_ptr<Host> host = fabric.add_host({});
  int count = 0;
  ibv_device** const devices = host->get_device_list(&count);
  runtime::ContextHandle context{host->open_device(devices[0]), {host.get()}};
  host->free_device_list(devices);
  // The fabric lists every object that has not been released.
  const pid_t child = fork();
  if (child == 0) {
    context.reset();
    _exit(fabric.violations().empty() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  context.reset();
  CHECK(fabric.violations().empty());
}
