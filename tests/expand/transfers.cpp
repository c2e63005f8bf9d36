// Transfers, steps, buffers and groups.
#include "tests/expand/support.hpp"

namespace tutti::test {
namespace {

TEST_CASE("each statement becomes its transfer") {
  CHECK(steps("allreduce a { copy input to output  step { send output to 1  reduce output from 1 }"
              "step {} recv output from 0  reduce input into output  step { signal 1; wait 0 } }",
              {2}) ==
        "copy input[0] to output[0]; send output[0] to 1, reduce output[0] from 1; recv output[0] from 0; "
        "reduce input[0] into output[0]; signal 1, wait 0");
  CHECK(steps("scan a { send output[[]] to 1 / 0  copy input[0..0] to output[0..0]  recv join([]) from 9 }")
            .empty());
  fails("@signal -1", Code::range, "peer -1 is out of range: the group has ranks 0 to 2", {3});
  fails("step { @step {} }", Code::type, "inside another");
  file_fails("gather a { @reduce output from 0 }", Code::type, "no operator");
}

TEST_CASE("return ends what it stands in, and no more") {
  CHECK(steps("pattern p() { step { among [1, 0] { signal 0  return; wait 0 } } }"
              "pattern q() { wait 0  return }"
              "barrier a { p()  step { q()  signal 0 }  step { wait 1  return }  signal 1 }",
              {2}) == "signal 1; wait 0, signal 0; wait 1");
}

TEST_CASE("buffers have the blocks of their kind") {
  for (const dsl::KindTraits& kind : dsl::kind_traits) {
    for (const auto& [name, rows] : {std::pair{"input", kind.input}, std::pair{"output", kind.output}}) {
      const std::string start = "fn f() = len(@" + std::string(name) + ")\n" + std::string(kind.name);
      std::string text = start + " a { pieces 2  signal f() / 2 - 1 }";
      if (rows == dsl::Rows::none) {
        file_fails(text, Code::name, "has no", {3});
      } else {
        take_mark(text);
        CHECK(steps(text, {3}) == (rows == dsl::Rows::one ? "signal 0" : "signal 2"));
      }
    }
  }
}

TEST_CASE("views keep their runs") {
  CHECK(steps("alltoall a { send output[wrap(6..14, 8)][1..5] ++ input[7] ++ reverse(input[0..2]) to 0 }",
              {8}) == "send output[7] ++ output[0..3] ++ input[7] ++ input[1] ++ input[0] to 0");
  CHECK(steps("alltoall a { send join([b for b in output]) to 0 }", {8}) == "send output[0..8] to 0");
  fails("send output[@1] to 0", Code::range, "it takes `pieces`");
}

TEST_CASE("local transfers need matching views, and some data is read-only") {
  fails("pieces 3  @copy input to output[0..2]", Code::mismatch, "source has 3 blocks, but the target has 2");
  fails("pieces 3  @copy input[[]] to output", Code::mismatch, "source has 0 blocks");
  fails("pieces 3  scratch t[6]  @reduce input into t[[0, 4, 3]]", Code::mismatch,
        "input[2] is piece 2, but t[3] is piece 0");
  fails("@recv output ++ input from 0", Code::type, "`input` is read-only");
  const std::string receive = "bcast a { among [rank] { recv output from 0 } }";
  CHECK(steps(receive, {2, 1}, 0) == "recv output[0] from 0");
  file_fails(receive, Code::type, "at the root", {2, 1}, 1);
}

TEST_CASE("scratch is fresh each time, with the right piece numbers") {
  CHECK(steps("scan a { pieces 3  for i in 0..2 { scratch t[2]  recv t from 0 } }") ==
        "recv scratch[0..2] from 0; recv scratch[3..5] from 0");
  CHECK(steps("scan a { pieces 4  scratch t like output[1..4] ++ input[0..3]  recv t from 0 }") ==
        "recv scratch[1..7] from 0");
  for (const std::string model :
       {"reverse(output)", "output[strided(1, 15, 4)]", "output[[2, 2, 2, 7]] ++ input"}) {
    CHECK_NOTHROW(steps("gather a { pieces 5  scratch t like " + model + "  copy " + model + " to t" +
                            "  assert len([1 for x in t for y in t if x == y]) == len(t) }",
                        {3}));
  }
  fails("@scratch t[-1]", Code::range, "-1 blocks");
}

TEST_CASE("a schedule knows its author's names and places") {
  const dsl::Definition definition = load(
      "scan a {\n pieces 2\n scratch t[1]  scratch sums like reverse(output)\n"
      " copy input[0] to sums[1] }");
  const auto schedule = std::get<compiler::Schedule>(compiler::Expander(definition, {}).expand(0));
  CHECK(schedule.pieces_where->line == 2);
  CHECK(schedule.transfers.at(0).where->line == 4);
  const compiler::Run run = schedule.transfers[0].to.at(0);
  CHECK(block_name(schedule, run.buffer, run.first) == "sums[1]");
  CHECK(block_name(schedule, compiler::Buffer::output, 1) == "output[1]");
}

TEST_CASE("require and pieces come first") {
  CHECK(steps("barrier a { require size > 1, \"needs two\" }") == "refused: needs two");
  CHECK(steps("barrier a { require size > 1 }") == "refused: size > 1");
  fails("let v = output  @pieces 2", Code::syntax, "before any buffer");
  fails("scratch t[0]  @require true", Code::syntax, "before any buffer");
  fails("@pieces len(input)", Code::syntax, "before any buffer");
  fails("@pieces 0", Code::range, "at least 1");
}

TEST_CASE("among renumbers ranks, peers and the root") {
  const std::string nested = "barrier a { among [4, 5, 6, 7] { among [0, 2] { signal size - 1 - rank } } }";
  CHECK(steps(nested, {8}, 4) == "signal 6");
  CHECK(steps(nested, {8}, 6) == "signal 4");
  CHECK(steps(nested, {8}, 5).empty());
  holds("among wrap(root..root + size, size) { assert root == 0 and rank == 3 }  assert rank == 1", {5, 3},
        1);
  file_fails("fanin a { among [0, 1] { signal @root } }", Code::range,
             "the root, rank 2, is not among [0, 1]", {3, 2});
  fails("among [0, 1] { @signal 2 }", Code::range, "the enclosing `among` has ranks 0 to 1", {3});
  fails("@among 1..4 {}", Code::range, "lists rank 3", {3});
  fails("@among strided(1, 20, 3) ++ strided(2, 20, 4) {}", Code::range, "rank 10 twice", {20});
  fails("@among [1, 1] {}", Code::range, "rank 1 twice", {3});
}

TEST_CASE("hosts follow the current group") {
  const Case group{5, 0, {7, 3, 7, 9, 3}};
  holds("assert hosts == [[0, 2], [1, 4], [3]] and host_index == 1", group, 4);
  holds("among [3, 4, 0, 1] { assert hosts == [[0], [1, 3], [2]] and host_index == 2 }", group, 0);
  holds("assert hosts == [0..4] and host_index == 0  among [3, 1] { assert hosts == [[0, 1]] }", {4}, 1);
}

TEST_CASE("an expander serves one rank after another, also after a fault") {
  const dsl::Definition definition = load(
      "barrier a(xs = []) { var ys = xs  ys[0] = ys[0] + 1  step { among [rank] { assert ys == [2] } }"
      "step { among 0..2 { assert rank > 0 } signal hosts[host_index][0] + size - 2 } }");
  compiler::Expander expander(definition, {3, 0, {0, 1, 1}, {{"xs", "[1]"}}});
  CHECK_THROWS_AS(expander.expand(0), dsl::Error);
  CHECK(std::get<compiler::Schedule>(expander.expand(2)).transfers.at(0).peer == 2);
  CHECK_THROWS_AS(expander.expand(3), std::invalid_argument);
  for (const Case& senseless : {Case{0}, Case{2, 2}, Case{2, 0, {0}}}) {
    CHECK_THROWS_AS(compiler::Expander(definition, senseless), std::invalid_argument);
  }
}

}  // namespace
}  // namespace tutti::test
