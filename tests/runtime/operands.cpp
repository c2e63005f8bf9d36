// The order and the bits of reductions, through real links.
#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/reduce/reduction.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

void run_allreduce(Communicator& group, const char* name, Call call, bool compiled) {
  call.kind = Kind::allreduce;
  const Engine engine = compiled && !shared_memory_needs_interpreter ? Engine::jit : Engine::interpreter;
  use(group, Schedule(api::make_algorithm(schedule(name))), engine);
  CHECK(group.prepare(call).engine == engine);
  group.run(call);
}

/// Odd ranks run compiled code, and the others the interpreter.
template <class T>
T allreduce_one(Communicator& group, const char* name, Type type, Op op, T value) {
  T result{};
  run_allreduce(group, name, {.type = type, .op = op, .input = &value, .output = &result, .count = 1},
                group.rank() % 2 == 1);
  return result;
}

/// 24 bytes, so that chunks cut elements in two.
struct Digits {
  std::uint64_t value;
  std::uint64_t scale;
  std::uint64_t position;
};

void append_digits(void* out, const void* left, const void* right, std::size_t count, void* /*context*/) {
  for (std::size_t i = 0; i < count; ++i) {
    const Digits a = static_cast<const Digits*>(left)[i];
    const Digits b = static_cast<const Digits*>(right)[i];
    static_cast<Digits*>(out)[i] = {a.value * b.scale + b.value, a.scale * b.scale,
                                    a.position == b.position ? a.position : 0};
  }
}

TEST_CASE("an operator that does not commute sees its operands in rank order") {
  for (const char* transport : {"shm", "tcp"}) {
    expect_success(
        {5, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_CHUNK_BYTES", "256"}}}, [](Communicator& group) {
          for (const char* name :
               {"allreduce/recursive_doubling", "allreduce/knomial", "allreduce/direct",
                "allreduce/rabenseifner", "self_send_and_rank_order", "among_keeps_operand_order"}) {
            for (const std::size_t count : {1, 1001}) {
              for (const bool in_place : {false, true}) {
                std::vector<Digits> input(count);
                std::vector<Digits> separate(count);
                for (std::size_t i = 0; i < count; ++i) input[i] = {group.rank() + 1U, 10, i + 1};
                std::vector<Digits>& output = in_place ? input : separate;
                run_allreduce(group, name,
                              {.input = input.data(),
                               .output = output.data(),
                               .count = count,
                               .element_bytes = sizeof(Digits),
                               .user = {.kernel = append_digits, .exact = true}},
                              group.rank() == 3);
                std::size_t right = 0;
                for (std::size_t i = 0; i < count; ++i)
                  right += output[i].value == 12345 && output[i].position == i + 1 ? 1 : 0;
                CHECK_MESSAGE(right == count, std::string{name});
              }
            }
          }
        });
  }
}

TEST_CASE("a sum that rounds has the same bits on every rank and engine") {
  expect_success({4}, [](Communicator& group) {
    const double value = std::array{1e16, 1.0, -1e16, 1.0}[group.rank()];
    CHECK(allreduce_one(group, "allreduce/recursive_doubling", Type::f64, Op::sum, value) ==
          (1e16 + 1.0) + (-1e16 + 1.0));
    CHECK(allreduce_one(group, "allreduce/knomial", Type::f64, Op::sum, value) ==
          ((1e16 + 1.0) + -1e16) + 1.0);
  });
  expect_success({3}, [](Communicator& group) {
    constexpr std::uint16_t one = 0x3f80;
    constexpr std::uint16_t two_hundred_fifty_six = 0x4380;
    const std::uint16_t value = group.rank() == 0 ? two_hundred_fifty_six : one;
    CHECK(allreduce_one(group, "allreduce/direct", Type::bf16, Op::sum, value) == two_hundred_fifty_six);
  });
}

TEST_CASE("NaN, signed zero and the largest unsigned value come out alike on every rank and engine") {
  expect_success({2}, [](Communicator& group) {
    const char* name = "allreduce/recursive_doubling";
    const bool first = group.rank() == 0;
    const float odd_nan = std::bit_cast<float>(0xffc00123U);
    CHECK(std::bit_cast<std::uint32_t>(
              allreduce_one(group, name, Type::f32, Op::max, first ? odd_nan : 1.0F)) == 0x7fc00000U);
    CHECK(std::bit_cast<std::uint32_t>(
              allreduce_one(group, name, Type::f32, Op::max, first ? -0.0F : 0.0F)) == 0);
    CHECK(allreduce_one(group, name, Type::u64, Op::min,
                        first ? 0 : std::numeric_limits<std::uint64_t>::max()) == 0);
  });
}

TEST_CASE("buffers that are aligned only to their element get the sum") {
  expect_success({3}, [](Communicator& group) {
    for (const std::size_t count : {33, 40001}) {
      std::vector<std::uint16_t> input(count + 1, 30000);
      std::vector<std::uint16_t> output(count + 3);
      run_allreduce(group, "allreduce/ring",
                    {.type = Type::u16, .input = &input[1], .output = &output[3], .count = count}, true);
      CHECK(std::count(output.begin(), output.end(), 90000 % 65536) == count);
    }
  });
}

TEST_CASE("a reduce needs an output only at its root, and may be in place there") {
  expect_success({4}, [](Communicator& group) {
    for (const char* name : {"reduce/flat", "reduce/knomial", "reduce/scatter_gather"}) {
      TestCall call(group, schedule(name), {.count = 513, .root = 1, .in_place = true});
      CHECK((call.workload().output() == nullptr) == (group.rank() != 1));
      for (int time = 0; time < 10; ++time) call.run();
    }
  });
}

TEST_CASE("the JIT gives the reference's bits for every type and operator" * doctest::test_suite("slow")) {
  expect_success({2}, [](Communicator& group) {
    for (int type = 0; type < compiler::type_count; ++type) {
      for (int op = 0; op < compiler::op_count; ++op) {
        if (runtime::find_kernel(static_cast<Type>(type), static_cast<Op>(op)) == nullptr) continue;
        const Engine engine = group.rank() == 0 ? Engine::jit : Engine::interpreter;
        TestCall(group, schedule("allreduce/recursive_doubling"),
                 {.count = 99,
                  .type = static_cast<Type>(type),
                  .op = static_cast<Op>(op),
                  .engine = engine,
                  .engines_differ = true})
            .run();
      }
    }
  });
}

}  // namespace
}  // namespace tutti::testing
