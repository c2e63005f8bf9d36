// Finding schedules, and the catalog's agreement with the files and the manual.
#include "compiler/catalog/catalog.hpp"

#include <doctest/doctest.h>

#include <fstream>
#include <iterator>
#include <thread>

namespace tutti::catalog {
namespace {

std::string text_of(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string complaint_about(const std::string& word) {
  try {
    find(word);
  } catch (const NotFound& error) {
    return error.what();
  }
  return "";
}

TEST_CASE("each built-in is named for its file, has a header, and is in the manual") {
  const std::string manual = text_of(TUTTI_SOURCE_DIR "/docs/schedules.md");
  CHECK(builtin_names().size() >= 45);
  for (const std::string& name : builtin_names()) {
    INFO(name);
    const dsl::Definition& definition = builtin(name);
    const std::string path = TUTTI_SOURCE_DIR "/schedules/" + name + ".tutti";
    const std::string text = text_of(path);
    CHECK(full_name(definition) == name);
    CHECK(find(path).fingerprint == definition.fingerprint);
    CHECK((definition.summary.ends_with('.') && !definition.summary.ends_with("..")));
    CHECK(text.find("\n# Rounds: ") != std::string::npos);
    CHECK(text.find("\n# Pick it ") != std::string::npos);
    CHECK(manual.find('`' + name + '`') != std::string::npos);
  }
}

TEST_CASE("threads share one definition") {
  const dsl::Definition* other = nullptr;
  std::thread thread([&] { other = &builtin("allreduce/swing"); });
  const dsl::Definition* own = &builtin("allreduce/swing");
  thread.join();
  CHECK(own == other);
}

TEST_CASE("a misspelt or partial name gets advice") {
  CHECK(complaint_about("allreduce/rnig").ends_with("did you mean `allreduce/ring`?"));
  CHECK(complaint_about("ring").ends_with("allreduce/ring, allgather/ring, reduce_scatter/ring?"));
  CHECK(complaint_about("alltoall")
            .ends_with(
                "alltoall/bruck, alltoall/by_host, alltoall/direct, alltoall/lanes, alltoall/pairwise?"));
  CHECK(complaint_about("alltoall/spread")
            .ends_with(
                "alltoall/bruck, alltoall/by_host, alltoall/direct, alltoall/lanes, alltoall/pairwise?"));
  CHECK(complaint_about("").find("tutti list") != std::string::npos);
  CHECK_THROWS_AS(builtin("trees"), NotFound);
}

TEST_CASE("FILE:NAME picks one schedule of several, also when the path has a colon") {
  const std::string path = TUTTI_BINARY_DIR "/tests/two: schedules é.tutti";
  std::ofstream(path)
      << "use \"trees.tutti\" fanin upward { tree_fanin(2, root) } fanout down { tree_fanout(2, root) }";
  CHECK(find_all(path).size() == 2);
  CHECK(find(path + ":down").kind == dsl::Kind::fanout);
  CHECK(find(path + ":fanin/upward").name == "upward");
  CHECK(complaint_about(path).ends_with("upward, down"));
  CHECK(complaint_about(path + ":upwrad").ends_with("did you mean `upward`?"));
  CHECK(complaint_about(TUTTI_SOURCE_DIR "/schedules/trees.tutti").ends_with("defines no schedule"));
}

}  // namespace
}  // namespace tutti::catalog
