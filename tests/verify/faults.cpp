// What the verifier says about each kind of fault, in words and as data.
#include "tests/verify/support.hpp"

using namespace tutti;
using namespace tutti::compiler;
using dsl::Code;

namespace {

Failure first_failure(const std::string& text) { return failure_in(verify(load(text), sizes_up_to(8))); }

void check_fault(const std::string& text, Code code, const std::string& message) {
  CAPTURE(text);
  const Failure failure = first_failure(text);
  CHECK(failure.diagnostic.code == code);
  CHECK(failure.diagnostic.remark.message == message);
}

}  // namespace

TEST_CASE("a deadlock gives the cycle, and leaves out ranks that only wait for it") {
  const Failure failure = first_failure(R"(barrier knot {
    require size == 4
    if rank == 0 { wait 2 } else {
      wait rank % 3 + 1
      signal (rank + 1) % 3 + 1
    }
    if rank == 2 { signal 0 }
  })");
  CHECK(failure.diagnostic.code == Code::deadlock);
  CHECK(failure.diagnostic.remark.message == "at 4 ranks, ranks 1, 2 and 3 wait for each other");
  CHECK(failure.ranks == std::vector{1, 2, 3});
  REQUIRE(failure.diagnostic.notes.size() == 3);
  CHECK(failure.diagnostic.notes[2].message ==
        "rank 3 waits for a signal from rank 1, which sends it only later, on line 5");
  REQUIRE(failure.waits.size() == 3);
  for (const Wait& wait : failure.waits) {
    CHECK(wait.peer == wait.rank % 3 + 1);
    CHECK(wait.action == Action::recv);
    CHECK(wait.step == 0);
    CHECK(wait.remark.line == 4);
  }
}

TEST_CASE("there is no buffering, not even for a rank's messages to itself") {
  check_fault(
      "barrier b { signal rank; wait rank }", Code::deadlock,
      "at 1 rank, rank 0 waits for itself; a send ends only when it is received, so put what must happen "
      "at once in one step");
}

TEST_CASE("an unmatched message counts both sides") {
  check_fault(
      "fanout f { if rank != root { wait root; wait root } else { for r in without(0..size, [root]) { signal "
      "r } } }",
      Code::unmatched,
      "at 2 ranks (root 0), rank 1 waits for a signal from rank 0, which has finished: rank 0 sends 1 "
      "message to rank 1, which receives 2");
}

TEST_CASE("halves that differ are a mismatch") {
  check_fault("allreduce a { step { send input to rank; wait rank } }", Code::mismatch,
              "at 1 rank, rank 0 sends 1 block to rank 0, which expects a signal");
  check_fault("allreduce a { pieces 2  step { send input to rank; recv reverse(output) from rank } }",
              Code::mismatch,
              "at 1 rank, rank 0 sends piece 0 (input[0]) to rank 0, which expects piece 1 (output[1])");
}

TEST_CASE("ranks must agree on pieces and on each require") {
  check_fault(
      "allreduce a { pieces rank + 1  copy input to output }", Code::mismatch,
      "at 2 ranks, rank 1 has 2 pieces but rank 0 has 1; `pieces` must come out the same on every rank");
  check_fault("barrier b { require rank == 0  require rank == 1 }", Code::mismatch,
              "at 2 ranks, this `require` is false on rank 1 but not on rank 0; it must come out the same on "
              "every rank");
}

TEST_CASE("two writes race unless both are reductions") {
  check_fault(
      "scan s { copy input[[0, 0]] to output[[0, 0]] }", Code::race,
      "at 1 rank, rank 0 writes output[0] twice in one step, by a copy whose view names it twice; only "
      "reductions may share a block");
  CHECK(first_failure("scan s { step { copy input to output; reduce input into output } }").diagnostic.code ==
        Code::race);
}

TEST_CASE("a block must hold something before it is read") {
  check_fault("scan s { scratch sum[1]  reduce input into sum }", Code::uninitialized,
              "at 1 rank, rank 0 reduces into sum[0] before it holds anything");
  check_fault(
      "scatter s { copy input[rank] to output }", Code::uninitialized,
      "at 2 ranks (root 0), rank 1 reads input[1] before it holds anything: only the root's input is filled");
  check_fault("scan s { step { copy input to output; send output to rank; scratch t[1]; recv t from rank } }",
              Code::uninitialized, "at 1 rank, rank 0 sends output[0] before it holds anything");
}

TEST_CASE("a wrong sum says what is doubled and what is missing") {
  const Failure failure = first_failure(R"(allreduce slip {
    require size == 6
    copy input to output
    step {
      for peer in without(0..size, [rank]) {
        if not (rank == 5 and peer == 2) { send input to peer }
        reduce output from if rank == 2 and peer == 5 then 4 else peer
      }
      if rank == 4 { send input to 2 }
    }
  })");
  CHECK(failure.diagnostic.remark.message ==
        "at 6 ranks, rank 2's output[0] counts rank 4 twice and lacks rank 5");
  CHECK(failure.diagnostic.remark.line == 7);
  CHECK(failure.ranks == std::vector{2, 4, 5});
  REQUIRE(failure.wrong.has_value());
  CHECK(failure.wrong->block == 0);
  CHECK(failure.wrong->doubled.at(0).rank == 4);
  CHECK(failure.wrong->doubled.at(0).times == 2);
  CHECK(failure.wrong->missing.at(0).rank == 5);
  CHECK(failure.wrong->foreign.empty());
}

TEST_CASE("other wrong results") {
  check_fault("gather g { }", Code::wrong_result,
              "at 1 rank (root 0), rank 0's output[0] is never written, and so lacks rank 0");
  check_fault("allgather a { for block in output { copy input to block } }", Code::wrong_result,
              "at 2 ranks, rank 0's output[1] holds rank 0's input[0] but should hold rank 1's input[0]");
  check_fault("reduce_scatter r { copy input[size - 1] to output }", Code::wrong_result,
              "at 2 ranks, rank 0's output[0] lacks ranks 0 and 1 and wrongly includes rank 0's input[1]");
}

TEST_CASE("an operand that is doubled until counts wrap round is still seen") {
  check_fault(R"(allreduce wraps {
    require size == 2
    scratch t[1]
    copy input to t
    for i in 0..64 { reduce t into t }
    copy input to output
    step { send input to 1 - rank; reduce output from 1 - rank }
    reduce t into output
  })",
              Code::wrong_result,
              "at 2 ranks, rank 0's output[0] counts rank 0 at least 4611686018427387904 times");
}

TEST_CASE("news travels only from sender to receiver") {
  const std::string to_root =
      " f { if rank == root { for r in without(0..size, [root]) { wait r } } else { signal root } }";
  CHECK(verify(load("fanin" + to_root), sizes_up_to(8)).sound());
  const Failure failure = first_failure("fanout" + to_root);
  CHECK(failure.diagnostic.remark.message.starts_with("at 2 ranks (root 0), rank 1 never hears from rank 0"));
  CHECK_FALSE(failure.wrong->block.has_value());
}

TEST_CASE("news is exact in a large group") {
  const dsl::Definition definition = load(R"(barrier strides(skipped = 0) {
    for distance in reverse(powers(2, size)) { if distance != skipped { step {
      signal (rank + distance) % size
      wait (rank - distance) % size
    } } }
  })");
  CHECK(verify(definition, Case{301}).sound());
  const Failure failure = failure_in(verify(definition, Case{.size = 256, .parameters = {{"skipped", "2"}}}));
  REQUIRE(failure.wrong->missing.size() == 128);
  for (const Contribution& missing : failure.wrong->missing) CHECK(((256 - missing.rank) & 2) != 0);
}

TEST_CASE("at the failing size, errors from evaluating come first, on any rank and for any root") {
  const Failure failure = first_failure(R"(fanin f {
    if size == 3 { signal rank }
    assert size < 3 or root < 2 or rank < 2, "late"
    if rank == root { for r in without(0..size, [root]) { wait r } } else { signal root }
  })");
  CHECK(failure.diagnostic.code == Code::assertion);
  CHECK(failure.diagnostic.remark.message.starts_with("at 3 ranks (root 2), on rank 2: late"));
  CHECK(failure.group.root == 2);
}

TEST_CASE("a failure names its placement") {
  const dsl::Definition definition = load_case("bad/wrong-result_hosts_assumed_consecutive.tutti").front();
  CHECK(failure_in(verify(definition, sizes_up_to(8))).group.hosts == std::vector{0, 1, 2, 0});
  const Failure given = failure_in(verify(definition, Sweep{.sizes = {3}, .hosts = {0, 1, 0}}));
  CHECK(given.diagnostic.remark.message.starts_with("at 3 ranks (hosts 0,1,0), "));
}
