// How calls come by compiled code, and the promises of the cache on disk.
#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/call/background.hpp"
#include "runtime/jit/jit.hpp"
#include "runtime/jit/object_cache.hpp"
#include "tests/api/support.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/folder.hpp"

namespace tutti::testing {
namespace {

namespace fs = std::filesystem;
using runtime::ObjectCache;

const Settings automatic{{"TUTTI_ENGINE", "auto"}};

/// Each test takes a type of its own, so that none finds another's code.
template <class T>
Engine engine_of_sum(Communicator& world, std::size_t count = 3) {
  std::vector<T> values(count, 1);
  world.allreduce(values);
  REQUIRE(values.back() == static_cast<T>(world.size()));
  return world.last_call().engine;
}

bool has_jit() {
  if (TUTTI_HAS_JIT == 0) MESSAGE("SKIPPED: this build has no JIT");
  return TUTTI_HAS_JIT != 0;
}

TEST_CASE("an operator that throws fails the communicator, in either engine") {
  for (const Engine engine : {Engine::interpreter, Engine::jit}) {
    if (engine == Engine::jit && !has_jit()) return;
    const auto body = [&](Communicator& world) {
      std::vector<int> values{1};
      const auto overflow = commutative([](int, int) -> int { throw std::runtime_error("overflow"); });
      CHECK(world.prepare().reduce(values, overflow, 0).engine == engine);
      world.reduce(values, overflow, 0);
      world.barrier();
    };
    const auto settings = [&](int) { return engine == Engine::jit ? automatic : Settings{}; };
    check_all_say(errors_of(2, settings, body), {"overflow"});
  }
}

TEST_CASE("prepare compiles, and other communicators take the code without being prepared") {
  if (!has_jit()) return;
  const auto body = [](Communicator& world) {
    std::vector<std::int16_t> values(3);
    const Report report = world.prepare().allreduce(values);
    CHECK(report.engine == Engine::jit);
    CHECK(report.transports == "shm");
    CHECK(engine_of_sum<std::int16_t>(world) == Engine::jit);
    Communicator copy = world.duplicate();
    CHECK(engine_of_sum<std::int16_t>(copy) == Engine::interpreter);
    CHECK(engine_of_sum<std::int16_t>(copy) == Engine::jit);
    CHECK(world.persistent().allreduce(values).report().engine == Engine::jit);
  };
  on_ranks(2, body, automatic);
  on_ranks(2, [](Communicator& world) {
    for (int round = 0; round < 20; ++round) CHECK(engine_of_sum<std::int16_t>(world) == Engine::interpreter);
    CHECK(world.prepare().barrier().engine == Engine::interpreter);
  });
}

TEST_CASE("a schedule of very many statements is left on the interpreter") {
  std::string text = "barrier written_out {\n";
  for (int i = 0; i < 60; ++i) text += "  step { signal 1 - rank; wait 1 - rank }\n";
  const auto body = [schedule = Schedule::parse(text + "}")](Communicator& world) {
    world.use(schedule);
    CHECK(world.prepare().barrier().engine == Engine::interpreter);
    world.barrier();
  };
  on_ranks(2, body, automatic);
}

TEST_CASE("a call that is repeated moves to compiled code, and one that is rare or only streams does not") {
  if (!has_jit()) return;
  const auto body = [](Communicator& world) {
    const auto run_others = [&] {
      CHECK(engine_of_sum<std::uint16_t>(world, 5) == Engine::interpreter);
      std::vector<char> block(1 << 20);
      for (int round = 0; round < 20; ++round) world.bcast(block, 0);
      CHECK(world.last_call().engine == Engine::interpreter);
    };
    run_others();
    run_others();
    CHECK(engine_of_sum<std::uint16_t>(world) == Engine::interpreter);
    // The ranks go on until both have their code, or one has waited far longer than compiling takes.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    for (bool compiled = false; !compiled;) {
      std::array<int, 2> on_all_ranks{engine_of_sum<std::uint16_t>(world) == Engine::jit,
                                      std::chrono::steady_clock::now() < deadline};
      world.allreduce(on_all_ranks, Op::min);
      compiled = on_all_ranks[0] == 1;
      if (!compiled && on_all_ranks[1] == 0) throw std::runtime_error("the call never moved to the JIT");
    }
    run_others();
  };
  on_ranks(2, body, automatic);
}

TEST_CASE("a thread that ends leaves the JIT's queue as it is") {
  static std::atomic<bool> last_has_run;
  static const std::array<char, 3> subjects{};
  std::thread([] {
    const auto slow = [] { std::this_thread::sleep_for(std::chrono::milliseconds(100)); };
    CHECK(api::run_in_background(&subjects[0], slow));
    CHECK(api::run_in_background(&subjects[1], [] { last_has_run = true; }));
  }).join();
  CHECK(api::run_in_background(&subjects[2], [] {}));
  CHECK_NOTHROW(await([] { return last_has_run.load(); }));
}

TEST_CASE("with no JIT, calls run on the interpreter unless the JIT is demanded") {
  const Folder folder;
  Settings settings{
      {"TUTTI_JIT_PLUGIN", folder.at("lost.so")}, {"TUTTI_ENGINE", "auto"}, {"TUTTI_LOG", "off"}};
  const auto body = [](Communicator& world) {
    CHECK(world.prepare().fanin(1).engine == Engine::interpreter);
    for (int round = 0; round < 50; ++round) CHECK(engine_of_sum<std::int8_t>(world) == Engine::interpreter);
  };
  on_ranks(2, body, settings);
  settings["TUTTI_ENGINE"] = "jit";
  check_all_say(errors_of(2, [&](int) { return settings; }, body), {"the JIT is not available", "lost.so"});
}

ObjectCache cache_in(const std::string& path, const char* bytes = "1M") {
  runtime::Settings settings;
  settings.set("TUTTI_CACHE_DIR", path);
  settings.set("TUTTI_CACHE_BYTES", bytes);
  return ObjectCache(settings);
}

std::vector<fs::path> files_in(const std::string& path) { return {fs::directory_iterator(path), {}}; }

TEST_CASE(
    "the disk cache is private, and ignores an entry that is damaged or that others could have written") {
  const Folder folder;
  const std::string path = folder.at("made/on demand");
  const ObjectCache cache = cache_in(path);
  cache.store("key", "object");
  REQUIRE(cache.find("key") == "object");
  const fs::path entry = files_in(path).at(0);
  CHECK(fs::status(path).permissions() == fs::perms::owner_all);
  CHECK(fs::status(entry).permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  const auto check_harm = [&](const std::function<void()>& harm) {
    harm();
    CHECK(!cache.find("key"));
    cache.store("key", "object");
    CHECK(cache.find("key") == "object");
  };
  for (std::uintmax_t byte = 0; byte < fs::file_size(entry); ++byte) {
    check_harm([&] { fs::resize_file(entry, byte); });
    check_harm([&] { std::fstream(entry).seekp(static_cast<std::streamoff>(byte)).put('\x7f'); });
  }
  check_harm([&] { fs::permissions(entry, fs::perms::others_write, fs::perm_options::add); });

  fs::permissions(path, fs::perms::all);
  CHECK(!cache_in(path).find("key"));
  cache_in(path).store("other", "object");
  CHECK(files_in(path).size() == 1);
}

TEST_CASE("an entry is not used for another key, such as another CPU's, even under that key's name") {
  const Folder newer;
  const Folder older;
  cache_in(newer.path()).store("avx512\nprogram", "newer code");
  CHECK(!cache_in(newer.path()).find("sse2\nprogram"));
  cache_in(older.path()).store("sse2\nprogram", "older code");
  fs::rename(files_in(newer.path()).at(0), files_in(older.path()).at(0));
  CHECK(!cache_in(older.path()).find("sse2\nprogram"));
}

TEST_CASE("the key of compiled code names the CPU") {
  if (!has_jit()) return;
  const Folder folder;
  on_ranks(1, [](Communicator& world) { world.prepare().allreduce(std::vector<std::uint64_t>(1)); },
           {{"TUTTI_ENGINE", "jit"}, {"TUTTI_CACHE_DIR", folder.path()}, {"TUTTI_CACHE_BYTES", "1M"}});
  std::ifstream entry(files_in(folder.path()).at(0));
  check_all_say({std::string(std::istreambuf_iterator<char>(entry), {})}, {runtime::require_jit({})});
}

TEST_CASE("a folder that can't be made or written costs only time") {
  const Folder folder;
  const ObjectCache below_a_file = cache_in(folder.write("file", "") + "/cache");
  below_a_file.store("key", "object");
  CHECK(!below_a_file.find("key"));
  const ObjectCache removed = cache_in(folder.at("cache"));
  fs::remove(folder.at("cache"));
  removed.store("key", "object");
  CHECK(!removed.find("key"));
}

TEST_CASE("the disk cache keeps to its bound, and many may write at once") {
  const Folder folder;
  const std::string bystander = folder.write("notes.txt", std::string(20'000, 'x'));
  const auto object_for = [](int key) { return std::string(1000, static_cast<char>('a' + key)); };
  std::vector<std::jthread> writers;
  writers.reserve(4);
  std::atomic<int> hits = 0;
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&] {
      const ObjectCache cache = cache_in(folder.path(), "10K");
      for (int round = 0; round < 100; ++round) {
        const int key = round % 25;
        cache.store(std::to_string(key), object_for(key));
        // Another writer may have pushed the entry out already.
        const std::optional<std::string> found = cache.find(std::to_string(key));
        if (!found) continue;
        ++hits;
        CHECK(*found == object_for(key));
      }
    });
  }
  writers.clear();
  CHECK(hits > 0);
  // What is left is whole, and can be found.
  const ObjectCache cache = cache_in(folder.path(), "10K");
  std::size_t entries = 0;
  for (int key = 0; key < 25; ++key) entries += cache.find(std::to_string(key)) == object_for(key) ? 1 : 0;
  CHECK(entries == files_in(folder.path()).size() - 1);
  std::uintmax_t bytes = 0;
  for (const fs::path& file : files_in(folder.path())) bytes += file == bystander ? 0 : fs::file_size(file);
  CHECK(bytes > 0);
  CHECK(bytes <= 10 << 10);
  CHECK(fs::exists(bystander));
}

}  // namespace
}  // namespace tutti::testing
