// What loading gives, and how `use` finds files.
#include "dsl/load.hpp"

#include <map>

#include "dsl/text.hpp"
#include "tests/dsl/expect_error.hpp"
#include "tests/support/folder.hpp"

namespace {

using namespace tutti::dsl;

std::optional<std::string_view> library(std::string_view path) {
  static const std::map<std::string_view, std::string_view> files{
      {"one.tutti", "use \"two.tutti\" fn one() = two() fn both() = 1"},
      {"two.tutti", "use \"one.tutti\" fn two() = len(hosts) fn both() = 2"},
      {"kind/near.tutti", "fn near() = 1"},
      {"broken.tutti", "\nfn broken() = nothing"}};
  const auto file = files.find(path);
  return file == files.end() ? std::nullopt : std::optional(file->second);
}

Definition load(const std::string& text) { return load_text({"kind/a.tutti", text}, library).at(0); }

using tutti::testing::Folder;

TEST_CASE("a definition describes its schedule") {
  const Definition definition = load(R"(# Not this.

    # A tree of any
    # radix. Not this either.
    reduce tree(radix = 4, order = [1, # first
                                    2],) {
      require size % 2 == 0
      require radix > 1, "needs a radix # of 2"
    })");
  CHECK(definition.kind == Kind::reduce);
  CHECK(definition.name == "tree");
  CHECK(definition.summary == "A tree of any radix.");
  CHECK(definition.where->line == 5);
  REQUIRE(definition.parameters.size() == 2);
  CHECK(definition.parameters[0].name == "radix");
  CHECK(definition.parameters[1].default_text == "[1, 2]");
  CHECK(definition.restrictions == std::vector<std::string>{"size % 2 == 0", "needs a radix # of 2"});
}

TEST_CASE("a file holds any number of schedules, of every kind") {
  CHECK(load_text({"empty", ""}, {}).empty());
  std::string text;
  for (const KindTraits& kind : kind_traits)
    text.append(kind.name).append(" my_").append(kind.name).append("{}");
  const std::vector<Definition> definitions = load_text({"all", text}, {});
  REQUIRE(definitions.size() == kind_traits.size());
  for (std::size_t i = 0; i < definitions.size(); ++i) CHECK(definitions[i].kind == static_cast<Kind>(i));
}

TEST_CASE("the fingerprint follows the text, not its path or line ends") {
  const std::uint64_t plain = load("barrier a {\n}\n").fingerprint;
  CHECK(load_text({"elsewhere", "\uFEFFbarrier a {\r\n}"}, {}).at(0).fingerprint == plain);
  CHECK(load("barrier a {\nsignal 0}\n").fingerprint != plain);
  const std::vector<Definition> pair = load_text({"pair", "barrier a {} barrier b {}"}, {});
  CHECK(pair.at(0).fingerprint != pair.at(1).fingerprint);
}

TEST_CASE("hosts count as read only if the schedule can reach them") {
  CHECK(load("use \"one.tutti\" barrier a { signal one() }").reads_hosts);
  CHECK(load("barrier a { signal host_index }").reads_hosts);
  CHECK_FALSE(load("use \"one.tutti\" barrier a { signal both() }").reads_hosts);
}

TEST_CASE("use brings in what a file itself defines, once") {
  using tutti::test::expect_error;
  CHECK(load("use \"one.tutti\" use \"./one.tutti\" barrier a { signal both() }").sources.size() == 3);
  CHECK(load("use \"near.tutti\" barrier a { signal near() }").sources.at(1)->name == "kind/near.tutti");
  expect_error("use \"one.tutti\" barrier a { signal @two() }", Code::name, "unknown function", load);
  const std::string uses = R"(use "one.tutti" use "two.tutti" )";
  expect_error(uses + "barrier a { signal @both() }", Code::name, "two used files define `both`", load);
  CHECK_NOTHROW(load(uses + "barrier a { signal both() } fn both() = 0"));
  CHECK_THROWS_WITH(load("use \"broken.tutti\""), doctest::Contains("broken.tutti:2:15: error[name]"));
}

TEST_CASE("a file beside the user wins over the library, which sees only itself") {
  const Folder folder;
  folder.write("a.tutti", R"(use "one.tutti" use "two.tutti" barrier a { signal one() + mine() })");
  folder.write("two.tutti", R"(use "./a.tutti" fn mine() = 0)");
  const Definition definition = load_file(folder.at("a.tutti"), library).at(0);
  std::vector<std::string> names;
  names.reserve(definition.sources.size());
  for (const Source* source : definition.sources) names.push_back(source->name);
  CHECK(names ==
        std::vector<std::string>{folder.at("a.tutti"), "one.tutti", folder.at("two.tutti"), "two.tutti"});
}

TEST_CASE("one reader finds lines in any order, and in several sources") {
  const std::vector<std::string> lines{"", "two", "", "four", "five", "", "", "eight", ""};
  const Source source{"a", "\ntwo\n\nfour\nfive\n\n\neight"};
  const Source other{"b", "other\n"};
  LineReader reader;
  for (std::uint32_t first = 1; first <= lines.size(); ++first) {
    for (std::uint32_t second = 1; second <= lines.size(); ++second) {
      CHECK(reader.text_at({&source, first, 1}) == lines[first - 1]);
      CHECK(reader.text_at({&source, second, 1}) == lines[second - 1]);
    }
    CHECK(reader.text_at({&other, 1, 1}) == "other");
  }
}

TEST_CASE("a file that can't be read is a system error") {
  const Folder folder;
  CHECK_THROWS_AS(load_file(folder.at("none.tutti"), {}), std::system_error);
  CHECK_THROWS_AS(load_file(folder.at(""), {}), std::system_error);
}

}  // namespace
