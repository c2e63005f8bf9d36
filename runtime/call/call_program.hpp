// From a call to the program that serves it. This needs no group, so the commands that only show or time a
// program get the very one that a communicator would run.
#pragma once

#include "runtime/call/arguments.hpp"
#include "runtime/select/knowledge.hpp"

namespace tutti::api {

/// For a call whose buffers don't exist. Its kind must be the algorithm's, which must be sound for the
/// placement.
std::shared_ptr<compiler::Program> make_program(const Algorithm& algorithm, const Placement& placement,
                                                int rank, const Call& call,
                                                compiler::Overlap overlap = compiler::Overlap::none);

}  // namespace tutti::api
