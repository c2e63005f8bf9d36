#include "tests/verbs/scenarios/scenarios.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace {
thread_local std::uint64_t allocations = 0;
}

// Counts what each thread allocates. The other forms call this one, or a sanitizer replaces them in pairs.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<std::size_t>(bytes, 1));
}
void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc{};
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace tutti::testing {

runtime::Traffic traffic_of(Communicator& group, const std::function<void()>& work) {
  const runtime::Traffic before = Internals::traffic(group);
  work();
  runtime::Traffic traffic = Internals::traffic(group);
  using T = runtime::Traffic;
  for (const auto count : {&T::messages, &T::work_requests, &T::post_calls, &T::signalled,
                           &T::credit_messages, &T::registrations, &T::staged_bytes})
    traffic.*count -= before.*count;
  return traffic;
}

void send_remapped_buffer(Communicator& group,
                          const std::function<void(std::span<const std::byte>)>& before_unmapping) {
  constexpr std::size_t bytes = 256 << 10;
  TestCall call(group, schedule("bcast/binomial"), {.count = bytes, .type = Type::u8});
  const runtime::Mapping memory(bytes);
  for (int round = 1; round <= 4; ++round) {
    const auto value = static_cast<std::byte>(round);
    before_unmapping({memory.data(), bytes});
    if (mmap(memory.data(), bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
        MAP_FAILED)
      throw runtime::system_failure("can't map", errno);
    if (group.rank() == 0) {
      std::fill_n(memory.data(), bytes, value);
      mprotect(memory.data(), bytes, PROT_READ);
    }
    Registration handle;
    if (round > 2) handle = Registration(memory.data(), bytes);
    const runtime::Traffic traffic = traffic_of(group, [&] { call.run_on(nullptr, memory.data()); });
    CHECK(std::count(memory.data(), memory.data() + bytes, value) == bytes);
    CHECK(traffic.staged_bytes == 0);  // Or the buffer was never registered, and this proves nothing.
  }
}

void check_stable_buffers_copy_nothing(Communicator& group) {
  for (const char* name : {"bcast/chain", "allgather/ring", "alltoall/direct"}) {
    TestCall call(group, schedule(name), {.count = 30'001, .stable = true});
    const runtime::Traffic traffic = traffic_of(group, [&] { call.run(); });
    CHECK(traffic.staged_bytes == 0);
    CHECK(traffic.registrations == 0);
  }
}

void check_cost_of_short_allreduce(Communicator& group) {
  constexpr std::uint64_t calls = 200;
  TestCall call(group, schedule("allreduce/recursive_doubling"), {.type = Type::f64, .engine = Engine::jit});
  // A call that stalls for long describes what it awaits, which allocates. So the best batch counts.
  std::uint64_t fewest_allocations = UINT64_MAX;
  for (int batch = 0; batch < 5; ++batch) {
    call.run();
    const runtime::Traffic traffic = traffic_of(group, [&] {
      const std::uint64_t before = allocations;
      for (std::uint64_t i = 0; i < calls; ++i)
        call.run_on(call.workload().input(), call.workload().output());
      fewest_allocations = std::min(fewest_allocations, allocations - before);
    });
    CHECK(traffic.work_requests == calls);
    CHECK(traffic.post_calls == calls);
    CHECK(traffic.signalled <= calls / 8);
    CHECK(traffic.registrations == 0);
  }
  CHECK(fewest_allocations == 0);
}

}  // namespace tutti::testing
