// Schedules that were compiled ahead of time, as the library uses them.
#pragma once

#include <tutti/aot.hpp>

#include "compiler/expand/expand.hpp"
#include "compiler/plan/program.hpp"

namespace tutti::api {

/// Parses the embedded text.
dsl::Definition definition_of(const tutti_compiled& compiled);

compiler::Parameters parameters_of(const tutti_compiled& compiled);

/// False if its code is from a Tutti whose links work in another way. Then only its text may be used.
bool fits_library(const tutti_compiled& compiled);

bool lists_size(const tutti_compiled& compiled, int size);

/// Gives a program of this schedule its code, which must fit the library, from its first call on. False if no
/// function has all that its plan performs, as may happen in a placement that was not compiled.
bool install_compiled(const tutti_compiled& compiled, compiler::Program& program);

}  // namespace tutti::api
