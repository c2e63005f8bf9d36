// Faults that loading finds.
#include "dsl/load.hpp"
#include "dsl/suggest.hpp"
#include "tests/dsl/expect_error.hpp"

namespace {

using namespace std::string_literals;
using namespace tutti::dsl;
using tutti::test::repeated;

void load(const std::string& text) { load_text({"a.tutti", text}, {}); }

void in_file(const std::string& text, Code code, const std::string& words) {
  tutti::test::expect_error(text, code, words, load);
}

void in_body(const std::string& body, Code code, const std::string& words) {
  in_file("allreduce a {\n" + body + "\n}\n", code, words);
}

std::string rendered(const std::string& text) {
  try {
    load(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST_CASE("a syntax error says what was expected") {
  in_body("send output @1", Code::syntax, "expected `to`, found `1`");
  in_body("recv output @form 1", Code::syntax, "did you mean `from`?");
  in_body("reduce output @to 1", Code::syntax, "expected `from` or `into`");
  in_body("@sned output to 1", Code::syntax, "did you mean `send`?");
  in_body("let x = (1 + @)", Code::syntax, "expected an expression");
  in_body("let x = [1 @2]", Code::syntax, "expected `,`, `for` or `]`");
  in_body("let x = min(1 @2)", Code::syntax, "expected `,` or `)`");
  in_body("let x = if true then 1 @;", Code::syntax, "expected `else`");
  in_body("let x @== 1", Code::syntax, "expected `=`, found `==`");
  in_body("let x = @12abc", Code::syntax, "not an integer");
  in_body("let x = @0x", Code::syntax, "not an integer");
  in_body("scratch t @3", Code::syntax, "expected `[` or `like`");
  in_body("assert true, \"open@", Code::syntax, "to end the string");
  in_body("if true { } else @signal 0", Code::syntax, "expected `{`");
  in_body("return @let x = 1", Code::syntax, "expected an expression");
  in_file("@alreduce a {}", Code::syntax, "did you mean `allreduce`?");
  in_file("barrier a(radix@) {}", Code::syntax, "expected `=`");
  in_file("fn f() @1", Code::syntax, "expected `=` or `{`");
  in_file("use @trees", Code::syntax, "a string in double quotes");
  in_file("barrier a {\n  signal 0@\n\n", Code::syntax, "found the end of the text");
  CHECK(rendered("barrier a {\n  step {\n}").find("a.tutti:1:11: note: this `{` is never closed") !=
        std::string::npos);
}

TEST_CASE("habits from other languages get our spelling") {
  in_body("if true &@& false {}", Code::syntax, "write `and`");
  in_body("if @!true {}", Code::syntax, "write `not`");
  in_body("if rank @= 0 {}", Code::syntax, "write `==`");
  in_body("if rank @not in [0] {}", Code::syntax, "write `not x in xs`");
  in_body("var x = 0; @x += 1", Code::syntax, "write `x = x + y`");
  in_body("@// note", Code::syntax, "comments start with `#`");
  in_body("for i in 0..@=3 {}", Code::syntax, "leaves out b");
  in_body("let x = 1@.5", Code::syntax, "numbers are integers");
}

TEST_CASE("a reserved word is no name") {
  in_body("for @step in 0..2 {}", Code::syntax, "`step` is a reserved word");
  in_body("let @from = 1", Code::syntax, "`from` is a reserved word");
  in_body("step @= 1", Code::syntax, "`step` is a reserved word");
  in_body("signal @to", Code::syntax, "the reserved word `to`");
  in_file("fn f(a, @pieces) = 1", Code::syntax, "`pieces` is a reserved word");
}

TEST_CASE("pasted characters and other encodings are named") {
  in_body("let x = size @\u2212 1", Code::syntax, "Unicode minus sign (U+2212)");
  in_body("let@\u00A0x = 1", Code::syntax, "no-break space");
  in_body("assert true, @\u201Cno\u201D", Code::syntax, "curly quote");
  in_body("let gr@\u00F6\u00DFe = 1", Code::syntax, "is not ASCII");
  in_body("gr@\u00F6\u00DFe = 1", Code::syntax, "is not ASCII");
  in_body("@\x1A", Code::syntax, "control character");
  in_body("# caf@\xE9 noir", Code::syntax, "0xE9 is not valid UTF-8");
  in_body("# @\xC0\x80", Code::syntax, "not valid UTF-8");
  in_body("signal @\0"s, Code::syntax, "NUL");
  in_file("@\xFF\xFE#\0 \0"s, Code::syntax, "UTF-16");
  in_file("@\0#\0 "s, Code::syntax, "UTF-16");
  in_file("@\xFF\xFE\0\0#\0\0\0"s, Code::syntax, "UTF-32");
}

TEST_CASE("the caret stands under the fault, whatever the line ends, tabs and accents") {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    CHECK(rendered("\uFEFF# \u00E9" + end + "barrier a {" + end + "\tassert true, \"\u00E9\" wait x" + end +
                   "}") ==
          "a.tutti:3:24: error[name]: unknown name `x`\n"
          "    3 | \tassert true, \"\u00E9\" wait x\n"
          "      | \t                      ^\n");
  }
  CHECK(rendered("barrier a {" + repeated(" ", 9000) + "?" + repeated(" ", 9000) + "}").size() < 600);
}

TEST_CASE("names are checked in code that never runs") {
  in_body("if false { signal @rnak }", Code::name, "did you mean `rank`?");
  in_body("let previous = 0  signal @prev", Code::name, "did you mean `previous`?");
  in_body("let x = @flor_log(4, 2)", Code::name, "did you mean `floor_log`?");
  in_body("let x = @len", Code::name, "write `len(...)`");
  in_body("if true { let x = 1 } signal @x", Code::name, "unknown name");
  in_body("let xs = [i for i in 0..2]  signal @i", Code::name, "unknown name");
  in_body("let x = @x", Code::name, "unknown name");
  in_body("@x = 1", Code::name, "unknown name");
  in_body("let @size = 1", Code::name, "fixed");
  in_body("@output = input", Code::name, "fixed");
  in_body("signal @root", Code::name, "`allreduce` has no `root`");
  in_file("bcast a { send @input to 0 }", Code::name, "`bcast` has no `input`");
  in_file("fanin a { send @output to 0 }", Code::name, "`fanin` has no `output`");
  in_file("fn f(@rank) = 1", Code::name, "fixed");
  in_file("fn f(a, @a) = 1", Code::name, "defined twice");
  in_file("fn f() = 1\npattern @f() {}", Code::name, "defined twice");
  in_file("barrier a {}\nbarrier @a {}", Code::name, "defined twice");
  in_file("fn f() = @k\nbarrier a(k = 1) {}", Code::name, "unknown name");
  in_file("use @\"none.tutti\"", Code::name, "no file \"none.tutti\"");
}

TEST_CASE("argument counts and transfers in functions are checked in code that never runs") {
  in_body("if false { let x = @len(1, 2) }", Code::type, "`len` takes 1 argument, not 2");
  in_body("let x = @min()", Code::type, "at least 1 argument");
  in_file("pattern p(a, b) { @p(1) }", Code::type, "takes 2 arguments, not 1");
  in_file("fn f() { if false { @signal 0 } return 1 }", Code::type, "make it a `pattern`");
  in_file("fn f() { @p() return 1 } pattern p() {}", Code::type, "make it a `pattern`");
}

TEST_CASE("require and pieces stand directly in a schedule") {
  in_body("if true { @pieces 2 }", Code::syntax, "directly in a schedule's block");
  in_body("pieces 2 @pieces 2", Code::syntax, "only once");
  in_file("pattern p() { @require true }", Code::syntax, "directly in a schedule's block");
}

TEST_CASE("nesting and length are limited") {
  const int many = 100'000;
  in_body("let x = " + repeated("(", many), Code::limit, "nest more than 256");
  in_body("let x = " + repeated("[1, ", many), Code::limit, "nest more than 256");
  in_body("let x = " + repeated("abs(", many), Code::limit, "nest more than 256");
  in_body("let x = " + repeated("[1 for i in ", many), Code::limit, "nest more than 256");
  in_body("let x = " + repeated("if ", many), Code::limit, "nest more than 256");
  in_body(repeated("if true {", many), Code::limit, "nest more than 256");
  in_file(repeated("# a comment\n", 400'000), Code::limit, "4 MiB");
}

TEST_CASE("did_you_mean offers the closest word, and only a close one") {
  const std::vector<std::string> words{"radix", "segments", "ring"};
  CHECK(did_you_mean("radx", words) == "; did you mean `radix`?");
  CHECK(did_you_mean("RING", words) == "; did you mean `ring`?");
  CHECK(did_you_mean("rign", words) == "; did you mean `ring`?");
  CHECK(did_you_mean("seg", words) == "; did you mean `segments`?");
  CHECK(did_you_mean("tree", words).empty());
  CHECK(did_you_mean("", words).empty());
}

}  // namespace
