// The order and the bits of reductions, through real links.
#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "runtime/jit/jit.hpp"
#include "runtime/reduce/reduction.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using runtime::Group;

void run_program(Group& group, const char* name, int root, const compiler::Layout& layout,
                 const compiler::Reduction& reduction, const void* input, void* output, bool compiled) {
  const compiler::Case where{group.size(), root};
  const compiler::Target target{input == output ? compiler::Overlap::at_start : compiler::Overlap::none};
  compiler::Program program(compiler::make_plan(schedule(name), where, group.rank(), target), layout,
                            reduction,
                            compiler::make_signature(schedule(name), where, std::to_string(layout.count)));
  group.connect(program);
  if (compiled)
    program.install(runtime::jit_compile(program, group.endpoint()->settings()).advance,
                    compiler::Engine::jit);
  group.run(program, input, output);
}

/// Odd ranks run compiled code, and the others the interpreter.
template <class T>
T allreduce_one(Group& group, const char* name, Type type, Op op, T value) {
  T result{};
  run_program(group, name, 0, {sizeof(T), 1}, runtime::built_in_reduction(type, op), &value, &result,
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
    expect_success({5, {{"TUTTI_TRANSPORT", transport}, {"TUTTI_CHUNK_BYTES", "256"}}}, [](Group& group) {
      for (const char* name :
           {"allreduce/recursive_doubling", "allreduce/knomial", "allreduce/direct", "allreduce/rabenseifner",
            "self_send_and_rank_order", "among_keeps_operand_order"}) {
        for (const std::size_t count : {1, 1001}) {
          for (const bool in_place : {false, true}) {
            std::vector<Digits> input(count);
            std::vector<Digits> separate(count);
            for (std::size_t i = 0; i < count; ++i) input[i] = {group.rank() + 1U, 10, i + 1};
            std::vector<Digits>& output = in_place ? input : separate;
            run_program(group, name, 0, {sizeof(Digits), count}, {{append_digits, nullptr}}, input.data(),
                        output.data(), group.rank() == 3);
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
  expect_success({4}, [](Group& group) {
    const double value = std::array{1e16, 1.0, -1e16, 1.0}[group.rank()];
    CHECK(allreduce_one(group, "allreduce/recursive_doubling", Type::f64, Op::sum, value) ==
          (1e16 + 1.0) + (-1e16 + 1.0));
    CHECK(allreduce_one(group, "allreduce/knomial", Type::f64, Op::sum, value) ==
          ((1e16 + 1.0) + -1e16) + 1.0);
  });
  expect_success({3}, [](Group& group) {
    constexpr std::uint16_t one = 0x3f80;
    constexpr std::uint16_t two_hundred_fifty_six = 0x4380;
    const std::uint16_t value = group.rank() == 0 ? two_hundred_fifty_six : one;
    CHECK(allreduce_one(group, "allreduce/direct", Type::bf16, Op::sum, value) == two_hundred_fifty_six);
  });
}

TEST_CASE("NaN, signed zero and the largest unsigned value come out alike on every rank and engine") {
  expect_success({2}, [](Group& group) {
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
  expect_success({3}, [](Group& group) {
    for (const std::size_t count : {33, 40001}) {
      std::vector<std::uint16_t> input(count + 1, 30000);
      std::vector<std::uint16_t> output(count + 3);
      run_program(group, "allreduce/ring", 0, {2, count}, runtime::built_in_reduction(Type::u16, Op::sum),
                  &input[1], &output[3], true);
      CHECK(std::count(output.begin(), output.end(), 90000 % 65536) == count);
    }
  });
}

TEST_CASE("a reduce needs an output only at its root, and may be in place there") {
  expect_success({4}, [](Group& group) {
    for (const char* name : {"reduce/flat", "reduce/knomial", "reduce/scatter_gather"}) {
      TestCall call(group, schedule(name), {.count = 513, .root = 1, .in_place = true});
      CHECK((call.workload().output() == nullptr) == (group.rank() != 1));
      for (int time = 0; time < 10; ++time) call.run();
    }
  });
}

TEST_CASE("the JIT gives the reference's bits for every type and operator" * doctest::test_suite("slow")) {
  expect_success({2}, [](Group& group) {
    for (int type = 0; type < compiler::type_count; ++type) {
      for (int op = 0; op < compiler::op_count; ++op) {
        if (runtime::find_kernel(static_cast<Type>(type), static_cast<Op>(op)) == nullptr) continue;
        const compiler::Engine engine =
            group.rank() == 0 ? compiler::Engine::jit : compiler::Engine::interpreter;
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
