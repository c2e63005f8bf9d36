// Loading and verifying a schedule in one line.
#pragma once

#include <doctest/doctest.h>

#include <numeric>
#include <string>
#include <vector>

#include "compiler/verify/verify.hpp"

namespace tutti::compiler {

inline dsl::Definition load(const std::string& text) {
  return dsl::load_text({"test.tutti", text}, {}).front();
}

/// `path` is under tests/cases.
inline std::vector<dsl::Definition> load_case(const std::string& path) {
  return dsl::load_file(TUTTI_SOURCE_DIR "/tests/cases/" + path, {});
}

inline Sweep sizes_up_to(int largest) {
  Sweep sweep{std::vector<int>(largest)};
  std::iota(sweep.sizes.begin(), sweep.sizes.end(), 1);
  return sweep;
}

inline Failure failure_in(const Verdict& verdict) {
  REQUIRE(verdict.failure.has_value());
  CHECK_FALSE(verdict.sound());
  return *verdict.failure;
}

}  // namespace tutti::compiler
