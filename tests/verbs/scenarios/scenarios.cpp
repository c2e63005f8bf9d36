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

std::uint64_t fewest_allocations_in(const std::function<void()>& work) {
  std::uint64_t fewest = UINT64_MAX;
  for (int run = 0; run < 5; ++run) {
    const std::uint64_t before = allocations;
    work();
    fewest = std::min(fewest, allocations - before);
  }
  return fewest;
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
    // With a handle the buffer must have been registered, or this proves nothing.
    CHECK(traffic.staged_bytes == (round > 2 ? 0 : bytes));
  }
}

void check_stable_buffers_copy_nothing(Communicator& group) {
  for (const char* name : {"bcast/binomial", "allgather/ring", "alltoall/direct"}) {
    TestCall call(group, schedule(name), {.count = 70'001, .stable = true});
    const runtime::Traffic traffic = traffic_of(group, [&] { call.run(); });
    CHECK(traffic.staged_bytes == 0);
  }
}

void check_cost_of_short_allreduce(Communicator& group) {
  constexpr std::uint64_t calls = 200;
  TestCall call(group, schedule("allreduce/recursive_doubling"), {.type = Type::f64, .engine = Engine::jit});
  call.run();
  const std::uint64_t allocated = fewest_allocations_in([&] {
    const runtime::Traffic before = Internals::traffic(group);
    for (std::uint64_t i = 0; i < calls; ++i) call.run_on(call.workload().input(), call.workload().output());
    const runtime::Traffic after = Internals::traffic(group);
    CHECK(after.work_requests - before.work_requests == calls);
    CHECK(after.post_calls - before.post_calls == calls);
    CHECK(after.signalled - before.signalled <= calls / 8);
    CHECK(after.registrations == before.registrations);
  });
  CHECK(allocated == 0);
}

}  // namespace tutti::testing
