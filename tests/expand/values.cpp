// Expressions, built-ins and control flow.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/expand/support.hpp"

namespace tutti::test {
namespace {

TEST_CASE("integers") {
  holds("assert -7 / 2 == -4 and 7 % -3 == -2 and -2 ** 2 == -4 and 2 ** 3 ** 2 == 512 and 0 ** 0 == 1");
  holds("assert 1 | 6 ^ 3 & 5 == 7 and 1 << 2 + 1 == 8 and -8 >> 1 == -4 and ~0 == -1 and 0xfF == 255");
  holds("let least = (-2) ** 63  assert least == -1 << 63 and least % -1 == 0 and (-1) ** (2 ** 62) == 1");
  holds(
      "assert abs(-3) == 3 and ceil_div(7, -2) == -3 and popcount(11) == 3 and lowbit(12) == 4 and lowbit(0) "
      "== 0");
  holds(
      "assert floor_log(8, 2) == 3 and ceil_log(9, 2) == 4 and floor_pow(26, 3) == 9 and ceil_log(1, 5) == "
      "0");
  holds("assert len(powers(2, 0x7fffffffffffffff)) == 63 and powers(3, -5) == [] and max(1, 5, 2) == 5");
  holds("assert (true or 1 / 0 == 0) and not (false and 1 / 0 == 0) and (if true then 1 else 1 / 0) == 1");
}

TEST_CASE("faults in arithmetic") {
  fails("let x = 2 ** 62 @* 2", Code::range, "overflow: 4611686018427387904 * 2");
  fails("let x = 2 ** 62 @+ 2 ** 62", Code::range, "overflow");
  fails("let x = 2 @** 63", Code::range, "overflow");
  fails("let x = 1 @<< 63", Code::range, "overflow");
  fails("let x = @-(-1 << 63)", Code::range, "overflow");
  fails("let x = @abs(-1 << 63)", Code::range, "overflow");
  fails("let x = (-1 << 63) @/ -1", Code::range, "overflow");
  fails("let x = @9223372036854775808", Code::range, "overflow");
  fails("let x = @sum(0..2 ** 40)", Code::range, "overflow");
  fails("let x = 1 @% 0", Code::range, "division by zero");
  fails("let x = 1 @>> 64", Code::range, "0 to 63");
  fails("let x = 2 @** -1", Code::range, "negative");
  fails("let x = @floor_log(0, 2)", Code::range, "at least 1");
  fails("let x = @powers(1, 8)", Code::range, "at least 2");
}

TEST_CASE("nothing converts by itself") {
  fails("if @1 {}", Code::type, "must be a boolean, but it is the integer 1");
  fails("let x = true @and 1", Code::type, "must be a boolean");
  fails("let x = 1 @== true", Code::type, "can't compare");
  fails("let x = [1] @+ [2]", Code::type, "`++` joins");
  fails("let x = 0 < 1 @< 2", Code::type, "`and`");
  fails("let x = [1] @++ output", Code::type, "two lists or two views");
  fails("let x = @sum([true])", Code::type, "a list of integers");
  fails("let x = @max(1)", Code::type, "a list of integers");
  fails("let x = @abs([])", Code::type, "argument 1 of `abs`");
  fails("for i in @3 {}", Code::type, "a list or a view");
  fails("send @[0] to 0", Code::type, "a view");
  fails("@signal true", Code::type, "a peer must be an integer");
}

TEST_CASE("lists") {
  holds("assert split(0..5, 3) == [0..2, 2..4, [4]] and split([], 2) == [[], []] and join([]) == []");
  holds("assert [1, [2], true][[2, 0]] == [true, 1] and [2] in [[1], [2]] and index([[1], [2]], [2]) == 1");
  holds("assert without([[1], [2]], [[1]]) == [[2]] and without([1, 2, 9], 2..10 ** 12) == [1]");
  holds("assert wrap(0..4, -3) == [0, -2, -1, 0] and wrap([0], -1 << 63) == [0]");
  holds(
      "let ends = [-1 << 63, 2 ** 62, 0]  assert reverse(ends) == [0, 2 ** 62, -1 << 63] and 2 ** 62 in "
      "ends");
  holds("let wide = strided(-1 << 63, 2 ** 62 + 1, 2 ** 62)  assert wide[[0, 3]] == [-1 << 63, 2 ** 62]");
  holds("var a = [[1, 2]]  let b = a  a[0][1] = a  assert b == [[1, 2]] and a == [[1, [[1, 2]]]]");
  holds("var a = [1]  let b = a  a = a ++ a  a = a ++ [2]  assert b == [1] and a == [1, 1, 2]");
  fails("let x = [1, 2][@2]", Code::range, "index 2 is out of range: the list [1, 2] has 2 elements");
  fails("let x = (0..9)[@reverse(-3..4)]", Code::range, "index -1 is out of range");
  fails("let x = (0..9)[@strided(1, 20, 3)]", Code::range, "index 10 is out of range");
  fails("var x = [1]  @x[1] = 0", Code::range, "index 1");
  fails("let x = @index(0..3, 7)", Code::range, "can't find 7 in [0, 1, 2]");
  fails("let x = @min([])", Code::range, "empty");
  fails("let x = @split(output, 0)", Code::range, "at least 1");
  fails("let x = @strided(0, 9, 0)", Code::range, "at least 1");
  fails("let x = @wrap([1], 0)", Code::range, "division by zero");
}

/// Random list expressions, each with the elements that it must have.
class RandomLists {
 public:
  struct Sample {
    std::string text;
    std::vector<int> elements;
  };

  Sample make(int depth) {
    if (depth == 0) return strided();
    Sample a = make(depth - 1);
    std::vector<int>& xs = a.elements;
    switch (between(0, 5)) {
      case 0: std::reverse(xs.begin(), xs.end()); return {"reverse(" + a.text + ")", xs};
      case 1: std::sort(xs.begin(), xs.end()); return {"sort(" + a.text + ")", xs};
      case 2: return wrapped(a, between(1, 12));
      default: return combined(a, make(depth - 1));
    }
  }

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

 private:
  Sample strided() {
    const int first = between(-9, 9);
    const int end = between(0, 20);
    const int step = between(1, 4);
    Sample sample{fmt::format("strided({}, {}, {})", first, end, step)};
    for (int x = first; x < end; x += step) sample.elements.push_back(x);
    return sample;
  }

  static Sample wrapped(Sample a, int modulus) {
    for (int& x : a.elements) x = (x % modulus + modulus) % modulus;
    return {fmt::format("wrap({}, {})", a.text, modulus), a.elements};
  }

  Sample combined(Sample a, const Sample& b) {
    const int choice = between(0, 2);
    if (choice == 0) {
      std::erase_if(a.elements,
                    [&](int x) { return std::count(b.elements.begin(), b.elements.end(), x) > 0; });
      return {fmt::format("without({}, {})", a.text, b.text), a.elements};
    }
    if (choice == 1 || a.elements.empty()) {
      a.elements.insert(a.elements.end(), b.elements.begin(), b.elements.end());
      return {fmt::format("({} ++ {})", a.text, b.text), a.elements};
    }
    Sample picked = wrapped(b, static_cast<int>(a.elements.size()));
    for (int& x : picked.elements) x = a.elements[static_cast<std::size_t>(x)];
    return {fmt::format("{}[{}]", a.text, picked.text), picked.elements};
  }

  std::mt19937 random_{1};
};

TEST_CASE("lists held as runs agree with plain vectors") {
  RandomLists lists;
  for (int round = 0; round < 1000; ++round) {
    const auto [text, xs] = lists.make(round % 5);
    std::string program = fmt::format("let xs = {} assert len(xs) == {} and sum(xs) == {}\n", text, xs.size(),
                                      std::accumulate(xs.begin(), xs.end(), 0));
    for (std::size_t i = 0; i < xs.size(); ++i) program += fmt::format("assert xs[{}] == {}\n", i, xs[i]);
    const int probe = lists.between(-3, 12);
    const auto found = std::find(xs.begin(), xs.end(), probe);
    program += found == xs.end() ? fmt::format("assert not {} in xs\n", probe)
                                 : fmt::format("assert index(xs, {}) == {}\n", probe, found - xs.begin());
    holds(program + "assert xs == [x for x in xs] and xs == join(split(xs, 3)) and xs ++ [0] != xs ++ [1]");
  }
}

TEST_CASE("functions, patterns and variables") {
  CHECK(steps("fn len(x) = 0  fn f(f) { for i in 0..9 { if i == f { return i } } }"
              "barrier f { let len = f(3)  signal len + len([1]) }",
              {4}) == "signal 3");
  holds("if false { let x = 1  x = 2  return 99999999999999999999 }");
  fails("let x = 1  @x = 2", Code::type, "only a `var`");
  fails("for i in 0..1 { @i = 2 }", Code::type, "only a `var`");
  fails("var v = output  @v[0] = input", Code::type, "use `copy`");
  fails("@return 1", Code::type, "only a `fn`");
  fails("@len([])", Code::type, "must be used");
  file_fails("fn @f() {} barrier a { signal f() }", Code::type, "without returning");
  file_fails("pattern p() {} barrier a { signal @p() }", Code::type, "has no value");
}

TEST_CASE("a false assert quotes its variables, and a fault names its callers") {
  fails("let xs = 0..3  @assert len(xs) < size", Code::assertion,
        "`len(xs) < size` is false (xs = [0, 1, 2], size = 1)");
  fails("@assert false, \"{} 100%\"", Code::assertion, "{} 100%");
  CHECK_THROWS_WITH(steps("fn f() = 1 / 0\nbarrier a { signal f() }"),
                    doctest::Contains("a.tutti:2:20: note: `f` was called here"));
}

TEST_CASE("parameters") {
  const std::string text =
      "barrier a(k = size - 1, more = [k], on = true) { if on { for p in more { signal p } } }";
  const auto with = [&](const compiler::Parameters& parameters) {
    return steps(text, {4, 0, {}, parameters});
  };
  CHECK(with({}) == "signal 3");
  CHECK(with({{"k", "size / 2"}}) == "signal 2");
  CHECK(with({{"more", "[1, 0]"}}) == "signal 1; signal 0");
  CHECK(with({{"on", "false"}}).empty());
  CHECK_THROWS_WITH_AS(with({{"mroe", "1"}}), doctest::Contains("did you mean `more`?"),
                       std::invalid_argument);
  for (const char* malformed : {"", "1 2", "rank", "output", "1 / 0", "four"}) {
    CHECK_THROWS_AS(with({{"k", malformed}}), std::invalid_argument);
  }
  file_fails("scan a(@v = input) {}", Code::type, "a parameter must be");
}

}  // namespace
}  // namespace tutti::test
