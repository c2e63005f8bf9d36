// What lowering makes of a step, and what the JIT makes of a plan.
#include <doctest/doctest.h>

#include "compiler/backends/llvm/blueprint.hpp"
#include "compiler/catalog/catalog.hpp"
#include "runtime/call/call_program.hpp"
#include "runtime/jit/jit.hpp"
#include "tests/support/calls.hpp"

namespace tutti::testing {
namespace {

using compiler::Overlap;
using runtime::Transport;

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

std::string plan_text(const char* name, int size, int rank, Overlap overlap = Overlap::none) {
  return compiler::to_text(*compiler::make_plan(schedule(name), {size}, rank, {overlap}));
}

std::shared_ptr<compiler::Program> attached(const std::string& name, int size, int rank, std::uint64_t count,
                                            Transport transport) {
  const dsl::Definition& definition = schedule(name);
  const Call call{.kind = static_cast<Kind>(definition.kind), .type = Type::f32, .count = count};
  auto program = api::make_program(*api::make_algorithm(definition), {size}, rank, call);
  program->attach(
      std::vector<compiler::LinkBinding>(program->plan().peers.size(), {nullptr, transport, 256}));
  return program;
}

TEST_CASE("an exchange reduces straight from the message and the input, in rank order") {
  CHECK(
      has(plan_text("allreduce/recursive_doubling", 2, 0), "receive from 1: output[0] = input[0] + message"));
  CHECK(
      has(plan_text("allreduce/recursive_doubling", 2, 1), "receive from 0: output[0] = message + input[0]"));
  CHECK(has(plan_text("allreduce/recursive_doubling", 2, 1), "0 blocks of scratch"));
}

TEST_CASE("an arrival follows the send of the blocks that it overwrites") {
  CHECK(has(plan_text("allreduce/recursive_doubling", 2, 0, Overlap::at_start),
            "output[0] = output[0] + message; follows #0"));
}

TEST_CASE("a block's own value waits its turn behind lower ranks") {
  const std::string separate = plan_text("allreduce/knomial", 4, 2);
  CHECK(has(separate, "receive from 0: output[0] = message"));
  CHECK(has(separate, "local: output[0] = output[0] + input[0]"));
  const std::string in_place = plan_text("allreduce/knomial", 4, 2, Overlap::at_start);
  CHECK(has(in_place, "receive from 0: scratch[0] = message"));
  CHECK(has(in_place, "local: output[0] = scratch[0] + output[0]"));
}

TEST_CASE("no shape of the library grows with the group") {
  for (const std::string& name : catalog::builtin_names()) {
    for (const int rank : {0, 513, 1023})
      CHECK_MESSAGE(compiler::make_plan(schedule(name), {1024}, rank, {})->shape.size() <= 32, name);
  }
}

TEST_CASE("a buffer beyond the limit is refused") {
  CHECK_THROWS_WITH_AS(attached("alltoall/direct", 64, 0, std::uint64_t{1} << 56, Transport::shm),
                       doctest::Contains("longer than the limit"), Error);
}

TEST_CASE("compiled code is the schedule written out") {
  const runtime::Settings settings;
  const std::string shm =
      runtime::jit_listing(*attached("allreduce/recursive_doubling", 4, 1, 2, Transport::shm), settings);
  CHECK(shm.find("define ") == shm.rfind("define "));
  for (const char* part : {"send.to.rank0", "receive.from.rank0", "send.to.rank3", "receive.from.rank3",
                           "fadd", "store atomic"}) {
    CHECK_MESSAGE(has(shm, part), std::string{part});
  }
  CHECK_FALSE(has(shm, "call void @tutti"));
  CHECK_FALSE(has(shm, "post_send"));

  const std::string verbs =
      runtime::jit_listing(*attached("allreduce/recursive_doubling", 4, 1, 2, Transport::verbs), settings);
  for (const char* part : {"remote_address", "send_flags", "post_send", "fadd"})
    CHECK_MESSAGE(has(verbs, part), std::string{part});
  CHECK_FALSE(has(verbs, "store atomic"));
}

TEST_CASE("programs share code only if nothing that shapes it differs") {
  const auto key = [](int rank, std::uint64_t count, Transport transport) {
    return compiler::key_of(
        compiler::make_blueprint(*attached("allreduce/recursive_doubling", 2, rank, count, transport)));
  };
  CHECK(key(0, 2, Transport::shm) == key(0, 2, Transport::shm));
  CHECK(key(0, 2, Transport::shm) != key(1, 2, Transport::shm));
  CHECK(key(0, 2, Transport::shm) != key(0, 3, Transport::shm));
  CHECK(key(0, 2, Transport::shm) != key(0, 2, Transport::verbs));
  CHECK(key(0, 1000, Transport::shm) == key(0, 2000, Transport::shm));
}

TEST_CASE("code that is compiled while a receive is shortened has the planned length") {
  const auto program = attached("bcast/knomial", 2, 1, 16, Transport::shm);
  const std::string planned = compiler::key_of(compiler::make_blueprint(*program));
  const std::uint64_t bytes = program->operations()[0].bytes;
  program->shorten_receive(0, 4, 256);
  CHECK(program->operations()[0].bytes == 4);
  CHECK(compiler::key_of(compiler::make_blueprint(*program)) == planned);
  program->restore_receives();
  CHECK(program->operations()[0].bytes == bytes);
}

}  // namespace
}  // namespace tutti::testing
