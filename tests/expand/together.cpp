// `together for`, which runs the passes of a loop side by side.
#include "tests/expand/support.hpp"

namespace tutti::test {
namespace {

std::string barrier(const std::string& body, const std::string& patterns = "") {
  return steps(patterns + " barrier a { " + body + " }", {9});
}

TEST_CASE("the k-th steps of all passes become one step, in the order of the list") {
  CHECK(barrier("wait 0  together for p in [2, 1] { signal p  step { wait p; wait p + 2 } }  wait 0") ==
        "wait 0; signal 2, signal 1; wait 2, wait 4, wait 1, wait 3; wait 0");
  CHECK(barrier("together for p in [1, 3, 2] { for i in 0..p { signal p } }  wait 0") ==
        "signal 1, signal 3, signal 2; signal 3, signal 2; signal 3; wait 0");
  CHECK(barrier("signal 1  together for p in [] { wait p }  signal 2") == "signal 1; signal 2");
}

TEST_CASE("an empty step, or an empty transfer by itself, holds a pass back") {
  CHECK(barrier("together for p in 0..2 { for i in 0..p { step {} }  signal p  wait p }") ==
        "signal 0; wait 0, signal 1; wait 1");
  for (const std::string empty : {"send output[[]] to 0", "copy input[[]] to output[[]]"}) {
    CHECK(steps("scan a { together for p in 0..2 { if p == 0 { " + empty + " }  signal p } }", {2}) ==
          "signal 1; signal 0");
  }
  CHECK(barrier("together for p in 0..2 { among [p + 1] { step {} }  signal p }") == "signal 0, signal 1");
}

TEST_CASE("steps without transfers get no number") {
  const dsl::Definition definition =
      load("barrier a { step {}  signal 0  together for p in [0] { step {} }  wait 0 }");
  const auto schedule = std::get<compiler::Schedule>(compiler::Expander(definition, {}).expand(0));
  CHECK(schedule.transfers.at(0).step == 0);
  CHECK(schedule.transfers.at(1).step == 1);
}

TEST_CASE("together nests, reaches into patterns, and may stand in a step") {
  const std::string pair = "pattern pair(p) { together for q in [p, p + 1] { signal q  wait q } }";
  CHECK(barrier("together for p in [0, 4] { if p > 0 { signal 8 }  pair(p) }  wait 8", pair) ==
        "signal 0, signal 1, signal 8; wait 0, wait 1, signal 4, signal 5; wait 4, wait 5; wait 8");
  CHECK(barrier("step { pair(0) }  wait 8", pair) == "signal 0, wait 0, signal 1, wait 1; wait 8");
  fails("step { together for p in [0] { @step {} } }", Code::type, "inside another");
  file_fails("fn f() { @together for p in [] {} return 0 } barrier a {}", Code::type, "is a `fn`");
}

TEST_CASE("return ends a together for, and what follows comes after its longest pass") {
  const std::string early = R"(pattern early() {
    together for p in 1..5 { together for q in [p] { step { signal q  if q == 2 { return } }  wait q } } })";
  CHECK(barrier("early()  signal 8", early) == "signal 1, signal 2; wait 1; signal 8");
}

TEST_CASE("together is still a name") {
  CHECK(barrier("var together = 1  together = 2  let p = together for q in [p] { signal q }  together()",
                "pattern together() { together for together in [3] { wait together } }") ==
        "signal 2; wait 3");
}

}  // namespace
}  // namespace tutti::test
