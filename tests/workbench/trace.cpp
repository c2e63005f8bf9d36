// TUTTI_TRACE on real groups.
#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "compiler/catalog/catalog.hpp"
#include "tests/support/calls.hpp"
#include "tests/support/threads.hpp"

namespace tutti::testing {
namespace {

using Json = nlohmann::json;

/// A file with something else in it, which goes away with the test.
struct TracePath {
  std::string path;

  explicit TracePath(const std::string& name) : path(TUTTI_BINARY_DIR "/" + name) {
    std::ofstream(path) << std::string(100'000, 'x');
  }
  ~TracePath() { std::filesystem::remove(path); }

  [[nodiscard]] std::vector<Json> events(const std::string& category, int rank) const {
    const Json all = Json::parse(std::ifstream(path));
    std::vector<Json> chosen;
    for (const Json& event : all["traceEvents"]) {
      if (event.value("cat", "") == category && event["pid"] == rank + 1) chosen.push_back(event);
    }
    return chosen;
  }
};

double end_of(const Json& event) { return event["ts"].get<double>() + event["dur"].get<double>(); }

TEST_CASE("a trace has every rank's steps, with their lines, peers and bytes, on one clock") {
  const TracePath trace("steps.json");
  expect_success({3, {{"TUTTI_TRACE", trace.path}}}, [](Communicator& group) {
    TestCall call(group, schedule("allreduce/ring"), {.count = 30'000});
    call.run();
    call.run();
    call.start();
    call.finish();
  });
  for (int rank = 0; rank < 3; ++rank) {
    const std::vector<Json> calls = trace.events("call", rank);
    const std::vector<Json> steps = trace.events("step", rank);
    const std::vector<Json> senders = trace.events("step", (rank + 2) % 3);
    REQUIRE(calls.size() == 3);
    REQUIRE(steps.size() == 12);
    CHECK(calls[0]["name"] == "allreduce/ring");
    for (std::size_t i = 0; i < steps.size(); ++i) {
      CHECK(steps[i]["ts"] >= calls[i / 4]["ts"]);
      CHECK(end_of(steps[i]) <= end_of(calls[i / 4]));
      CHECK(end_of(steps[i]) > senders.at(i)["ts"].get<double>());
      const Json& transfers = steps[i]["args"]["transfers"];
      CHECK(transfers[0]["peer"] == (rank + 1) % 3);
      CHECK(transfers[0]["bytes"] == 40'000);
      CHECK(transfers[0]["source"].get<std::string>().find("send ") != std::string::npos);
      CHECK(transfers[1]["action"] == (i % 4 < 2 ? "reduce" : "recv"));
    }
  }
}

TEST_CASE("a trace is JSON whatever the names, and shows the step in which a call failed") {
  const TracePath trace("odd \"name\".json");
  const dsl::Definition odd = dsl::load_text(
      {"a\"b\\\n\xff\xc3.tutti", "barrier odd {\n\tstep { signal 1 - rank; wait 1 - rank } # \"é\\\n}"},
      catalog::library())[0];
  run_ranks({2, {{"TUTTI_TRACE", trace.path}}}, [&](Communicator& group) {
    TestCall call(group, odd, {});
    call.run();
    if (group.rank() == 0) call.run();
  });
  const std::vector<Json> calls = trace.events("call", 0);
  const std::vector<Json> steps = trace.events("step", 0);
  REQUIRE(calls.size() == 2);
  REQUIRE(steps.size() == 2);
  CHECK(!calls[0]["args"].contains("failure"));
  CHECK(calls[1]["args"].contains("failure"));
  CHECK(steps[1]["name"] == "a\"b\\\n\uFFFD\uFFFD.tutti:2");
  CHECK(steps[1]["args"]["transfers"][1]["source"].get<std::string>().ends_with("# \"é\\"));
}

TEST_CASE("a trace ends at its limit, and the calls go on") {
  const TracePath trace("limit.json");
  const Job job{1, {{"TUTTI_TRACE", trace.path}, {"TUTTI_TRACE_BYTES", "300K"}, {"TUTTI_LOG", "off"}}};
  expect_success(job, [](Communicator& group) {
    TestCall call(group, schedule("allreduce/ring"), {});
    for (int i = 0; i < 3000; ++i) call.run();
  });
  CHECK(std::filesystem::file_size(trace.path) <= 300 << 10);
  CHECK(!trace.events("call", 0).empty());
}

TEST_CASE("a trace that can't be written stops the job at its start") {
  for (const std::string path :
       {TUTTI_BINARY_DIR "/no such folder/trace.json", TUTTI_BINARY_DIR, "/dev/null"}) {
    for (const std::string& error : run_ranks({2, {{"TUTTI_TRACE", path}}}, [](Communicator&) {}))
      CHECK(error.find("TUTTI_TRACE is '" + path + "'") != std::string::npos);
  }
}

}  // namespace
}  // namespace tutti::testing
