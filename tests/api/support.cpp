#include "tests/api/support.hpp"

#include "tests/support/threads.hpp"

namespace tutti::testing {

std::vector<std::string> errors_of(int size, const std::function<Settings(int rank)>& settings,
                                   const Body& body) {
  // Of a rank whose context has gone before they reach it, the others can learn only that it has gone.
  std::vector<std::optional<Context>> contexts(size);
  return run_bootstrapped(size, [&](const runtime::Bootstrap& bootstrap) {
    Settings all = settings ? settings(bootstrap.rank) : Settings{};
    all.insert({{"TUTTI_TIMEOUT", "60"}, {"TUTTI_CACHE_BYTES", "0"}, {"TUTTI_ENGINE", "interpreter"}});
    const Context& context = contexts[bootstrap.rank].emplace(Context::Options{.settings = all});
    Communicator world({bootstrap.rank, bootstrap.size, bootstrap.allgather}, context);
    body(world);
  });
}

void on_ranks(int size, const Body& body, const Settings& settings) {
  for (const std::string& error : errors_of(size, [&](int) { return settings; }, body)) CHECK(error == "");
}

void check_error(Cause cause, std::string_view text, const std::function<void()>& work) {
  try {
    work();
    FAIL_CHECK("no error, where one was to say: " << std::string{text});
  } catch (const Error& error) {
    check_all_say({error.what()}, {std::string{text}});
    CHECK(error.cause() == cause);
  }
}

void check_all_say(const std::vector<std::string>& errors, const std::vector<std::string>& texts) {
  for (const std::string& error : errors) {
    for (const std::string& text : texts)
      CHECK_MESSAGE(error.find(text) != error.npos, error, " lacks ", text);
  }
}

}  // namespace tutti::testing
