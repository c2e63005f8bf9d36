// For tests of what ranks say when something goes wrong.
#pragma once

#include <doctest/doctest.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <tutti/error.hpp>

namespace tutti::testing {

inline void expect_words(const std::string& text, std::initializer_list<std::string> words) {
  for (const std::string& word : words)
    CHECK_MESSAGE(text.find(word) != std::string::npos, "expected \"", word, "\" in:\n", text);
}

/// What `work` throws; empty if nothing.
inline std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

/// Throws after a minute.
inline void await(const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  for (const auto deadline = std::chrono::steady_clock::now() + 1min; !condition();
       std::this_thread::sleep_for(2ms)) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("the test waited in vain");
  }
}

/// A meeting point that owes nothing to the runtime. It works between processes if it lies in shared memory.
struct Milestone {
  std::atomic<int> passed{0};

  void pass() { ++passed; }
  void await(int count = 1) const {
    testing::await([&] { return passed >= count; });
  }
  void meet(int count) {
    pass();
    await(count);
  }
};

}  // namespace tutti::testing
