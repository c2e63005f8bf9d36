// Rules files, forced schedules, and what selection must never pick.
#include "runtime/select/select.hpp"
#include "tests/api/support.hpp"
#include "tests/support/folder.hpp"

namespace tutti::testing {
namespace {

using api::Placement;
using api::Query;

/// Right, but each rank adds the others' data in an order of its own.
constexpr const char* lopsided = R"(allreduce lopsided(spare = [1]) {
  copy input to output
  for i in 1..size { step { send input to (rank + i) % size; reduce output from (rank - i) % size } }
}
)";

api::Selector selector_for(const Settings& values) {
  runtime::Settings settings;
  for (const auto& [name, value] : values) settings.set(name, value);
  return api::Selector(settings);
}

Report allreduce_of(Communicator& world, std::size_t count) {
  std::vector<int> values(count, 1);
  world.allreduce(values);
  CHECK(values.back() == world.size());
  return world.last_call();
}

TEST_CASE("the built-in rules serve every call, with a schedule that has what the call needs") {
  const auto check = [](dsl::Kind kind, const Placement& placement, std::optional<std::uint64_t> bytes) {
    const compiler::Properties all = compiler::applicable_properties(kind);
    if (!bytes && !all.uneven) return;
    for (const compiler::Properties needs : {compiler::Properties{.uneven = !bytes}, all}) {
      const compiler::Properties has =
          api::Selector().select({kind, 0, bytes, needs}, placement).proof->properties;
      CHECK((has.ordered >= needs.ordered && has.uniform >= needs.uniform && has.uneven >= needs.uneven));
    }
  };
  for (const int size : {1, 2, 3, 4, 8, 9, 17, 33, 64, 1000}) {
    std::vector<int> hosts(size);
    hosts.back() = 1;
    for (const Placement& placement : {Placement{size}, Placement{size, {}, true}, Placement{size, hosts}}) {
      for (std::size_t kind = 0; kind < dsl::kind_traits.size(); ++kind) {
        check(static_cast<dsl::Kind>(kind), placement, std::nullopt);
        for (std::uint64_t bytes = 1; bytes < 1U << 30; bytes *= 8)
          check(static_cast<dsl::Kind>(kind), placement, bytes);
      }
    }
  }
}

TEST_CASE("short rows go round no ring of hosts that one small host makes long") {
  const api::Selector selector = selector_for({});
  for (const dsl::Kind kind : {dsl::Kind::allgather, dsl::Kind::reduce_scatter}) {
    const auto takes_ring = [&](int size, std::uint64_t bytes) {
      Placement placement{size};
      for (int rank = 0; rank < size; ++rank) placement.hosts.push_back(rank / 64);
      return selector.select({kind, 0, bytes}, placement).algorithm->name.ends_with("host_ring");
    };
    CHECK(takes_ring(256, 2048));
    CHECK(takes_ring(272, 2048));
    CHECK_FALSE(takes_ring(257, 2048));
    CHECK(takes_ring(257, 1 << 20));
  }
}

TEST_CASE("a rule matches on bytes, size and placement, and the first that can serve wins") {
  const Folder folder;
  const std::string file = folder.write("rules.toml", R"(format = 1
[[rule]]
schedule = "allgather/neighbor_exchange"
min_bytes = "4K"
max_bytes = 8192
[[rule]]
schedule = "allgather/by_host"
placement = "several_hosts"
[[rule]]
schedule = "allgather/sparbit"
crowded = true
uneven = false
[[rule]]
schedule = "allgather/knomial"
min_size = 4
max_size = 8
power_of_two = true
parameters = { radix = 2 }
)");
  const api::Selector selector = selector_for({{"TUTTI_RULES", file}});
  const auto line = [&](std::optional<std::uint64_t> bytes, const Placement& placement) {
    const std::string_view reason =
        selector.select({dsl::Kind::allgather, 0, bytes, {.uneven = !bytes}}, placement).reason;
    return reason.find(file) == reason.npos ? 0
                                            : std::stoi(std::string{reason.substr(reason.rfind(':') + 1)});
  };
  CHECK(line(4095, {2}) == 0);
  CHECK(line(4096, {2}) == 2);
  CHECK(line(8192, {2}) == 2);
  CHECK(line(8193, {2}) == 0);
  CHECK(line(4096, {3, {0, 1, 0}}) == 6);
  CHECK(line(1, {2, {}, true}) == 9);
  CHECK(line(std::nullopt, {2, {}, true}) == 0);
  CHECK(line(1, {4}) == 13);
  CHECK(line(1, {6}) == 0);
  CHECK(line(1, {16}) == 0);
  check_all_say({selector.select({dsl::Kind::allgather, 0, 4096}, {3}).passed_over.at(0)},
                {"even number of ranks"});
}

TEST_CASE("rules read back as they were written") {
  const Folder folder;
  folder.write("a \"b\\.tutti", lopsided);
  api::Rules rules = api::built_in_rules();
  rules.insert(rules.end(), api::built_in_host_rules().begin(), api::built_in_host_rules().end());
  rules.push_back(api::parse_rules({"text", R"(format = 1
rule = [{ schedule = 'a "b\.tutti', parameters = { spare = [1, 2] }, uneven = false, min_bytes = 1025 }])"},
                                   folder.path())
                      .at(0));
  const std::string text = api::to_toml(rules, "two\nlines");
  CHECK(text.starts_with("# two\n# lines\nformat = 1\n"));
  const api::Rules again = api::parse_rules({"text", text}, folder.path());
  REQUIRE(again.size() == rules.size());
  for (std::size_t i = 0; i < rules.size(); ++i) CHECK(again[i].condition == rules[i].condition);
  CHECK(api::identity_of(again) == api::identity_of(rules));
  CHECK(again.back().recipe.algorithm(0, 1)->parameter_text == "spare=[1, 2]");
}

TEST_CASE("a fault in a rules file is reported with its line") {
  const std::string start = "format = 1\n[[rule]]\nschedule = \"allreduce/knomial\"\n";
  const std::pair<std::string, std::string> cases[] = {
      {"", "r.toml:1: a rules file must start with `format = 1`"},
      {"format = 2\nnovelty = 1", "r.toml:1: this file has format 2, which needs a newer Tutti"},
      {"format = \"1\"", "r.toml:1: `format` takes a number"},
      {"format = 1\n[[rules]]", "r.toml:2: unknown key `rules`; did you mean `rule`?"},
      {"format = 1\n[rule]", "r.toml:2: each rule must start with [[rule]]"},
      {"format = 1\nrule = [3]", "r.toml:2: each rule must be a table"},
      {"format = 1\n[[rule]]", "r.toml:2: this rule names no `schedule`"},
      {"format = 1\n[[rule]]\nschedule = \"allreduce/rign\"", "did you mean `allreduce/ring`?"},
      {"format = 1\n[[rule]]\nschedule = \"lost.tutti\"", "r.toml:3: `folder/lost.tutti` is neither a file"},
      {start + "max_byte = 1", "r.toml:4: unknown key `max_byte`; did you mean `max_bytes`?"},
      {start + "max_bytes = \"4X\"", "r.toml:4: `max_bytes` takes a number"},
      {start + "max_bytes = -1", "r.toml:4: `max_bytes` takes a number"},
      {start + "max_bytes = 4K", "r.toml:4: "},
      {start + "min_size = 3\nmax_size = 2", "r.toml:4: `min_size` is above `max_size`"},
      {start + "kind = \"alreduce\"", "r.toml:4: unknown kind `alreduce`; did you mean `allreduce`?"},
      {start + "kind = \"bcast\"", "r.toml:3: allreduce/knomial has no schedule of kind bcast"},
      {start + "kind = \u201Cbcast\u201D", "r.toml:4: this is a curly quote (U+201C)"},
      {start + "max_bytes =\u00A04096", "r.toml:4: this is a no-break space (U+00A0)"},
      {start + "max_bytes = \"4\u00A0KiB\"", "this is a no-break space (U+00A0)"},
      {start + "parameters = { radix = \u22122 }", "r.toml:4: this is a Unicode minus sign (U+2212)"},
      {start + "parameters = { radix = \"size \u2212 1\" }", "this is a Unicode minus sign (U+2212)"},
      {start + "crowded = yes  # \u2013 a dash", "r.toml:4: Error while parsing"},
      {start + "placement = \"far\"", "it must be one of one_host, several_hosts"},
      {start + "crowded = \"yes\"", "r.toml:4: `crowded` takes true or false"},
      {start + "parameters = { radx = 2 }",
       "r.toml:4: allreduce/knomial has no parameter `radx`; did you mean"},
      {"format = 1\n[[rule]]\nschedule = \"allreduce/knomial:radx=2\"",
       "r.toml:3: allreduce/knomial has no parameter"},
      {"format = 1\n[[rule]]\nschedule = \"bcast/chain:segments=2\"\nparameters = { segments = 3 }",
       "r.toml:3: `segments` is set both here and in `parameters`"},
      {start + "parameters = { radix = 2.5 }", "r.toml:4: a parameter takes a whole number"},
      {start + "parameters = { radix = \"2 +\" }", "r.toml:4: can't set `radix`"},
      {start + "# caf\xE9", "r.toml:4: byte 0xE9 is not valid UTF-8"},
      {std::string("\xFF\xFE"
                   "f\0o\0",
                   6),
       "r.toml:1: this file is UTF-16"},
  };
  for (const auto& entry : cases)
    check_error(Cause::argument, entry.second, [&] { api::parse_rules({"r.toml", entry.first}, "folder"); });
  CHECK(api::parse_rules({"r",
                          "\xEF\xBB\xBF"
                          "format = 1\r\n[[rule]]\r\nschedule = 'scan/doubling'\r\n"},
                         "")
            .size() == 1);
  const Folder folder;
  check_error(Cause::argument, "No such file", [&] { api::load_rules(folder.at("lost.toml")); });
  check_error(Cause::argument, "Is a directory", [&] { api::load_rules(folder.path()); });
  check_error(Cause::argument, "limit",
              [&] { api::load_rules(folder.write("long", std::string(5 << 20, ' '))); });
}

TEST_CASE("TUTTI_SCHEDULE takes a list of schedules, files and parameters") {
  const Folder folder;
  const std::string file = folder.write("two kinds.tutti", lopsided + std::string("fanin nobody { }"));
  const auto list = api::algorithms_in_list("bcast/knomial:radix=3 , " + file + ":spare=[1, 2],");
  REQUIRE(list.size() == 3);
  CHECK(list[0]->parameter_text == "radix=3");
  CHECK(list[0]->built_in);
  CHECK(list[1]->parameter_text == "spare=[1, 2]");
  CHECK(!list[1]->built_in);
  CHECK(list[2]->name == "fanin/nobody");
  CHECK(api::algorithms_in_list(file + ":lopsided:spare=3").size() == 1);
  for (const auto& entry : Settings{{"allreduce/rng", "TUTTI_SCHEDULE: `allreduce/rng` is neither"},
                                    {"allreduce/ring,allreduce/swing", "are of one kind"},
                                    {"bcast/knomial:radix=2:radix=3", "set twice"},
                                    {file + ":spar=2", "did you mean `spare`?"}}) {
    check_error(Cause::argument, entry.second, [&] { selector_for({{"TUTTI_SCHEDULE", entry.first}}); });
  }
}

TEST_CASE("a rule and Schedule::load take parameters after a schedule's name") {
  const Folder folder;
  const std::string file = folder.write("looks:like=one.tutti", lopsided);
  const api::Rules rules = api::parse_rules({"text", R"(format = 1
rule = [{ schedule = "bcast/lanes:segments=bytes / 8", parameters = { radix = 3 } },
        { schedule = "looks:like=one.tutti:lopsided:spare=[2]" }])"},
                                            folder.path());
  const compiler::Parameters chosen = rules.at(0).recipe.algorithm(16, 2)->parameters;
  CHECK((chosen.at("segments") == "2" && chosen.at("radix") == "3"));
  CHECK(rules.at(1).recipe.algorithm(0, 1)->parameter_text == "spare=[2]");
  CHECK(api::identity_of(api::parse_rules({"text", api::to_toml(rules, "")}, folder.path())) ==
        api::identity_of(rules));

  on_ranks(2, [&](Communicator& world) {
    world.use(Schedule::load("allreduce/knomial:radix=3"));
    CHECK(allreduce_of(world, 1).parameters == "radix=3");
    world.use(Schedule::load(file + ":spare=[2]"));
    CHECK(allreduce_of(world, 1).parameters == "spare=[2]");
  });
  check_error(Cause::argument, "did you mean `radix`?", [] { Schedule::load("allreduce/knomial:radx=3"); });
}

TEST_CASE("the application goes before TUTTI_SCHEDULE, and that before the rules") {
  const Folder folder;
  const std::string rules = folder.write(
      "r.toml", "format = 1\n[[rule]]\nschedule = 'allreduce/swing'\n[[rule]]\nschedule = 'barrier/knomial'");
  const auto body = [&](Communicator& world) {
    CHECK(world.last_call().schedule.empty());
    world.barrier();
    CHECK(world.last_call().reason == "the rule at " + rules + ":4");
    CHECK(world.last_call().parameters == "radix=4");
    CHECK(world.last_call().transports == "tcp");
    CHECK(allreduce_of(world, 3).reason == "named by TUTTI_SCHEDULE");
    world.use(Schedule::load("allreduce/knomial").with("radix", 3));
    const Report report = allreduce_of(world, 3);
    CHECK(report.schedule == "allreduce/knomial");
    CHECK(report.parameters == "radix=3");
    CHECK(report.reason == "named by the application");
    CHECK(report.engine == Engine::interpreter);
    world.use_rules(Kind::allreduce);
    CHECK(allreduce_of(world, 3).schedule == "allreduce/ring");
  };
  on_ranks(2, body,
           {{"TUTTI_RULES", rules}, {"TUTTI_SCHEDULE", "allreduce/ring"}, {"TUTTI_TRANSPORT", "tcp"}});
}

TEST_CASE("rules pass over a schedule that lacks what a call needs, and forcing it is an error") {
  const Folder folder;
  const std::string file = folder.write("mine.tutti", lopsided);
  const std::string rules = folder.write("r.toml", "format = 1\n[[rule]]\nschedule = 'mine.tutti'");
  const auto body = [&](Communicator& world) {
    const Report report = allreduce_of(world, 2);
    CHECK(report.schedule == "allreduce/lopsided");
    CHECK(report.proof == "verified at size 3");
    float real[] = {1};
    Digits digits[] = {{world.rank() + 1U, 10}};
    world.allreduce(real);
    CHECK(world.last_call().schedule != "allreduce/lopsided");
    world.allreduce(digits, noncommutative(append));
    CHECK(digits[0].value == 123);

    const auto refused = [](std::string_view text, const std::function<void()>& call) {
      check_error(Cause::schedule, text, call);
    };
    world.use(Schedule::load(file));
    refused("not uniform", [&] { world.allreduce(real); });
    world.use(Schedule::load("allreduce/ring"));
    refused("not ordered", [&] { world.allreduce(digits, noncommutative(append)); });
    world.use(Schedule::load("allreduce/swing"));
    refused("allreduce/swing, named by the application, does not apply to this call on 3 ranks",
            [&] { world.allreduce(real); });
    world.use(Schedule::load("alltoall/bruck"));
    const std::vector<std::size_t> counts(3);
    refused("uneven", [&] { world.alltoallv(real, {counts}, real, {counts}); });
    world.use(Schedule::parse("barrier hasty {\n  wait (rank + 1) % size\n  signal (rank - 1) % size\n}",
                              "hasty.tutti"));
    refused("hasty.tutti:2:3: error[deadlock]", [&] { world.prepare().barrier(); });
    world.use_rules(Kind::barrier);
    world.barrier();
  };
  on_ranks(3, body, {{"TUTTI_RULES", rules}});
  check_error(Cause::schedule, "error[syntax]", [] { Schedule::parse("barrier {"); });
  check_error(Cause::schedule, "defines 0", [] { Schedule::parse(""); });
}

TEST_CASE("a schedule is verified for the real placement, or else says how far it was") {
  const auto parse = [](const char* text) {
    return api::make_algorithm(dsl::load_text({"t", text}, {}).at(0));
  };
  const auto local = parse(R"(fanout local {
  if rank == root { for r in 0..size { if r != root { signal r } } }
  else if host_index == 0 { wait root }
})");
  CHECK(api::proof_of(*local, {3}, 1)->complete);
  check_error(Cause::schedule, "error[unmatched]", [&] { api::proof_of(*local, {3, {0, 0, 1}}, 1); });
  const auto proof = api::proof_of(*parse(lopsided), {100'000}, 0);
  CHECK(!proof->complete);
  check_all_say({std::string{proof->note}}, {"a group of 100000 is too large", "verified at sizes 1..33"});
}

TEST_CASE("a rank that can't make its plan fails the call on the others too") {
  const auto body = [](Communicator& world) {
    // Only the root has scratch for every rank's data, which passes the limit on a buffer's length.
    world.use(Schedule::parse(R"(reduce hoard {
  if rank != root { send input to root }
  else {
    scratch parts[size]
    step { for peer in 0..size { if peer != root { recv parts[peer] from peer } } }
    copy input to output
    for peer in 0..size { if peer != root { reduce parts[peer] into output } }
  }
})"));
    char byte = 0;
    world.prepare({.kind = Kind::reduce, .input = &byte, .output = &byte, .count = std::size_t{1} << 60});
    // A link over shared memory does not wait for its peer, so the others learn of it when they next wait.
    world.barrier();
  };
  check_all_say(errors_of(4, {}, body), {"longer than the limit"});
}

TEST_CASE("ranks compare their rules and forced schedules by content") {
  const Folder folder;
  const auto form = [](const std::string& name, const std::vector<std::string>& values) {
    return errors_of(
        2, [&](int rank) { return Settings{{name, values[rank]}}; },
        [](Communicator& world) { allreduce_of(world, 1); });
  };
  const std::string rule = "format = 1\n[[rule]]\nschedule = 'allreduce/ring'\n";
  const std::string rules = folder.write("a.toml", rule + "max_bytes = 1024");
  CHECK(form("TUTTI_RULES", {rules, folder.write("b.toml", rule + "max_bytes = '1K' # same")}) ==
        std::vector<std::string>(2));
  check_all_say(form("TUTTI_RULES", {rules, folder.write("c.toml", rule)}), {"disagree", "TUTTI_RULES"});
  const std::string file = folder.write("a.tutti", lopsided);
  CHECK(form("TUTTI_SCHEDULE", {file, folder.write("b.tutti", lopsided)}) == std::vector<std::string>(2));
  check_all_say(form("TUTTI_SCHEDULE", {file, file + ":spare=2"}), {"disagree", "TUTTI_SCHEDULE"});
  check_all_say(form("TUTTI_SCHEDULE", {"", "allreduce/ring"}),
                {"nothing in TUTTI_SCHEDULE", "allreduce/ring"});
}

}  // namespace
}  // namespace tutti::testing
