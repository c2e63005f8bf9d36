// Rules that follow the hosts and the length of a call.
#include <doctest/doctest.h>

#include <set>
#include <string>
#include <tutti/error.hpp>
#include <vector>

#include "runtime/select/select.hpp"
#include "tests/support/folder.hpp"

namespace tutti::api {
namespace {

using dsl::Kind;

Selector selector_with(const std::string& rules) {
  const testing::Folder folder;
  runtime::Settings settings;
  settings.set("TUTTI_RULES", folder.write("r.toml", "format = 1\n[[rule]]\n" + rules));
  return Selector(settings);
}

TEST_CASE("a rule matches on the hosts, and on the ranks of the fullest") {
  const Selector selector =
      selector_with("schedule = 'bcast/bine'\nmin_hosts = 2\nmax_hosts = 3\nmin_ranks_per_host = 3");
  const auto matches = [&](const std::vector<int>& hosts) {
    return selector.select({Kind::bcast, 0, 8}, {4, hosts}).algorithm->name == "bcast/bine";
  };
  CHECK(matches({0, 1, 1, 1}));
  CHECK(!matches({0, 1, 0, 1}));
  CHECK(!matches({}));
}

TEST_CASE("a rule's parameters may follow the bytes") {
  const Selector selector =
      selector_with("schedule = 'bcast/chain'\nparameters = { segments = 'bytes/1024 + size - 4' }");
  const auto choice = [&](std::uint64_t bytes) { return selector.select({Kind::bcast, 0, bytes}, {4}); };
  CHECK(choice(4096).algorithm->parameter_text == "segments=4");
  CHECK(choice(4096).algorithm == choice(5000).algorithm);
  CHECK(choice(1 << 20).algorithm->parameter_text == "segments=1024");
  CHECK(choice(4096).same_for == Bounds{4096, 4096});
  // No segments: the schedule's `require` passes the call on.
  CHECK(choice(8).passed_over.size() == 1);
}

TEST_CASE("a call whose ranks share no length passes over a rule that reads it") {
  const Selector selector =
      selector_with("schedule = 'gather/knomial'\nparameters = { radix = '8 / bytes' }");
  CHECK(selector.select({Kind::gather, 0, std::nullopt, {.uneven = true}}, {4}).algorithm->name ==
        "gather/flat");
  CHECK_THROWS_WITH_AS(
      (void)selector.select({Kind::gather, 0, 0}, {4}),
      doctest::Contains("r.toml:2: can't set `radix` to `8 / bytes` for a row of 0 bytes: division by zero"),
      Error);
}

TEST_CASE("a fault in a parameter that reads the bytes is found when the file is read") {
  for (const std::string parameter : {"segments = 'bytes +'", "segments = 'bytes2'", "segment = 'bytes'"})
    CHECK_THROWS_WITH_AS(selector_with("schedule = 'bcast/chain'\nparameters = { " + parameter + " }"),
                         doctest::Contains("r.toml:4: "), Error);
}

TEST_CASE("ranks notice rules that differ only in how they read the bytes") {
  const auto agreement = [](const std::string& value) {
    return selector_with("schedule = 'bcast/chain'\nparameters = { segments = '" + value + "' }").agreement();
  };
  CHECK(std::set{agreement("bytes"), agreement("size"), agreement("bytes / 2")}.size() == 3);
}

TEST_CASE("a choice holds for the lengths that it says") {
  for (const Placement& placement : {Placement{2}, Placement{16}, Placement{6, {0, 0, 1, 1, 2, 2}}}) {
    for (std::size_t index = 0; index < dsl::kind_traits.size(); ++index) {
      const auto choice = [&](std::uint64_t bytes) {
        return Selector().select({static_cast<Kind>(index), 0, bytes}, placement);
      };
      for (std::uint64_t bytes = 1; bytes < 1U << 30U; bytes *= 3) {
        const Choice made = choice(bytes);
        CHECK(made.same_for.contain(bytes));
        CHECK(choice(made.same_for.least).algorithm == made.algorithm);
        CHECK(choice(made.same_for.most).algorithm == made.algorithm);
      }
    }
  }
}

TEST_CASE("TUTTI_SCHEDULE gives way in a group of one, and elsewhere names the remedy") {
  runtime::Settings settings;
  settings.set("TUTTI_SCHEDULE", "bcast/chain:segments=size - 1");
  CHECK(Selector(settings).select({Kind::bcast, 0, 8}, {1}).algorithm->name != "bcast/chain");
  settings.set("TUTTI_SCHEDULE", "bcast/bine");
  CHECK_THROWS_WITH_AS((void)Selector(settings).select({Kind::bcast, 0, 8}, {3}),
                       doctest::Contains("TUTTI_RULES"), Error);
}

TEST_CASE("every built-in rule loads, though a job loads only those that it uses") {
  Rules rules = built_in_rules();
  rules.insert(rules.end(), built_in_host_rules().begin(), built_in_host_rules().end());
  for (const Rule& rule : rules) {
    for (const std::uint64_t bytes : {rule.condition.bytes.least, rule.condition.bytes.most}) {
      INFO(rule.origin);
      CHECK(!proof_of(*rule.recipe.algorithm(bytes, 8), {8}, 0)->refusal);
    }
  }
}

}  // namespace
}  // namespace tutti::api
