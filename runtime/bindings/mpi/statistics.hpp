// The report that TUTTI_STATS asks for. Any thread may count.
#pragma once

#include <tutti/call.hpp>

#include "runtime/bindings/mpi/reason.hpp"

namespace tutti::mpi {

bool statistics_wanted();

void count_handled(std::string_view function, const Report& report);
void count_passed(std::string_view function, Reason reason);

/// On standard error, in one piece.
void print_statistics();

}  // namespace tutti::mpi
