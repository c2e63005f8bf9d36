// Expands text, for the tests.
#pragma once

#include "compiler/expand/expand.hpp"
#include "tests/dsl/expect_error.hpp"

namespace tutti::test {

using compiler::Case;
using dsl::Code;

/// One rank's steps, as in "send output[0] to 1, wait 1; signal 0".
std::string steps(const std::string& text, const Case& group = {}, int rank = 0,
                  const compiler::Limits& limits = {});

/// Runs statements that `assert` what they expect.
void holds(const std::string& statements, const Case& group = {}, int rank = 0);

/// Checks the fault in a file.
void file_fails(const std::string& text, Code code, const std::string& words, const Case& group = {},
                int rank = 0);

/// Checks the fault in the body of an allreduce.
void fails(const std::string& statements, Code code, const std::string& words, const Case& group = {},
           int rank = 0);

inline dsl::Definition load(const std::string& text) { return dsl::load_text({"a.tutti", text}, {}).at(0); }

}  // namespace tutti::test
