// What evaluation must manage, what it must refuse, and what it may cost. Cost is counted in steps, not time.
#include <thread>

#include "tests/expand/support.hpp"

namespace tutti::test {
namespace {

constexpr compiler::Limits small{.steps = 1'000'000, .bytes = 1 << 20};

void exceeds(const std::string& statements, const std::string& words,
             const compiler::Limits& limits = small) {
  expect_error("allreduce a {\n" + statements + "\n}", Code::limit, words,
               [&](const std::string& text) { steps(text, {}, 0, limits); });
}

TEST_CASE("the promised depths work on a thread's own stack") {
  std::thread([] {
    const int deep = 250;
    holds("assert " + repeated("(", deep) + "true" + repeated(")", deep));
    holds("assert len(" + repeated("[0, ", deep) + "1" + repeated("]", deep) + ") == 2");
    holds("assert " + repeated("max(0, ", deep) + "1" + repeated(")", deep) + " == 1");
    holds("assert " + repeated("[i for i in ", deep) + "[1]" + repeated("]", deep) + " == [1]");
    holds(repeated("if false {} else {", deep) + repeated("}", deep));
    holds("var xs = []  for i in 1..1024 { xs = [xs] }  assert xs == xs");
    CHECK(steps("fn f(n) = if n == 0 then 0 else " + repeated("-(", 20) + "f(n - 1)" + repeated(")", 20) +
                " barrier a { signal f(9999) }") == "signal 0");
  }).join();
}

TEST_CASE("long chains are not deep") {
  const int many = 20'000;
  holds("assert 0" + repeated(" + 1", many) + " == 20000");
  holds("assert 1" + repeated(" ** 1", many) + " == " + repeated("-", many) + "1");
  holds("assert [0]" + repeated("[[0]]", many) + " == [0]");
  holds("assert " + repeated("if false then false else ", many) + "true");
  holds(repeated("if false { assert false } else ", many) + "{}");
  holds("assert [0" + repeated(" for i in [0]", many) + "] == [0]");
}

TEST_CASE("endless work meets the limit on steps") {
  exceeds("@while true {}", "steps");
  exceeds("@for i in 0..10 ** 15 {}", "steps");
  exceeds("let xs = [i @for i in 0..10 ** 15]", "steps");
  exceeds("let xs = @without(0..10 ** 15, 0..10 ** 15)", "steps");
  exceeds("let xs = @sort(0..10 ** 7 ++ [0])", "steps");
  exceeds("var xs = [1]  for i in 0..60 { xs = [xs, xs] }  assert xs @== xs", "steps");
  exceeds("let xs = [i * i for i in 0..2000]  while true { let total = sum(xs) }", "steps");
}

TEST_CASE("endless growth meets a limit") {
  exceeds("var xs = [1, 5, 2]  while true { xs = xs @++ xs }", "MiB");
  exceeds("let xs = @wrap(0..10 ** 15, 3)", "MiB");
  exceeds("while true { @signal 0 }", "MiB");
  exceeds("while true { scratch t[1] }", "MiB");
  exceeds("pieces 2 ** 24  @send reverse(output) to 0", "MiB");
  exceeds("var xs = []  while true { xs = [@xs] }", "nest more than 1024");
  exceeds("var xs = [0]  while true { @xs[0] = xs }", "nest more than 1024");
  exceeds("var xs = 0..10 ** 9  @xs[0] = 1", "at most 16777216 elements");
  exceeds("var xs = [0]  while true { xs = xs @++ xs }", "elements");
  exceeds("let xs = @split([], 10 ** 9)", "parts");
  exceeds("let xs = -1 << 63@..2 ** 62", "too long");
  exceeds("@pieces 10 ** 12", "pieces");
  exceeds("@scratch t[10 ** 12]", "blocks");
  file_fails("fn f(n) = @f(n + 1)\nbarrier a { signal f(0) }", Code::limit, "calls nest more than 10000");
}

TEST_CASE("memory that is let go is not counted") {
  CHECK(steps("barrier a { for i in 0..20000 { let xs = [[i]] } }", {}, 0, small).empty());
}

TEST_CASE("a list grows and changes in place") {
  CHECK(steps("barrier a { var xs = []  for i in 0..9000 { xs = xs ++ [i * i] }"
              "for i in 0..9000 { xs[i] = i }  assert xs == 0..9000 }",
              {}, 0, small)
            .empty());
}

TEST_CASE("runs cost nothing per element in a group of a million") {
  const std::string text = R"(
    alltoall a {
      let ring = wrap(5..5 + size, size)
      let others = without(0..size, [7])
      assert index(ring, 4) == size - 1 and not 7 in others and sum(ring) == sum(others) + 7
      assert sort(reverse(0..size)) == 0..size and max(ring) == size - 1 and len(hosts[host_index]) == size
      scratch t like output[ring]
      copy input[ring] to t
      among ring { among strided(0, size, 2) ++ reverse(strided(1, size, 2)) {
        send split(t, 4)[3] to 1
      } }
    })";
  CHECK(steps(text, {1 << 20}, 5, {.steps = 2000}).ends_with("send scratch[786432..1048576] to 7"));
}

}  // namespace
}  // namespace tutti::test
