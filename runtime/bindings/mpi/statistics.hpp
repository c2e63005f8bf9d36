// The report that TUTTI_STATS asks for. Any thread may count.
#pragma once

#include <tutti/call.hpp>

#include "runtime/bindings/mpi/reason.hpp"

namespace tutti::mpi {

bool statistics_wanted();
/// Set in MPI_Init. The two functions that count are called only if it is.
inline constinit bool is_counting = false;

/// With an empty report for a call that had nothing to move.
void count_handled(std::string_view function, const Report& report);
void count_passed(std::string_view function, Reason reason);

/// On standard error, in one piece.
void print_statistics();

}  // namespace tutti::mpi
