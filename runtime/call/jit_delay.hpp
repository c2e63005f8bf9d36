// Puts off the first compilation in the background, as TUTTI_JIT_DELAY asks. Loading LLVM takes some 40 ms of
// a rank's CPU, which compiled code wins back only in a tight loop of calls, and which only a long job can
// ignore.
#pragma once

#include <cstdint>

#include "runtime/base/settings.hpp"

namespace tutti::api {

/// For a program that has had `uses`: after how many more to ask again, or 0 if it may be compiled now. The
/// delay runs from the process's first question. Thread-safe.
std::uint64_t uses_until_jit(const runtime::Settings& settings, const void* program, std::uint64_t uses);

}  // namespace tutti::api
