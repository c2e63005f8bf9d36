// One way to join a job for each launcher, and the variables by which it is known.
#pragma once

#include "runtime/bootstrap/launcher.hpp"

namespace tutti::runtime {

/// The variable's value; empty if it is not set.
std::string variable(const char* name);
/// Throws unless the variable is a whole number in this range.
int integer_variable(const char* name, int least, int most);

/// A group of one.
Launch alone();

/// Tells this process, and programs that it runs, which rank of a local job it is, and its socket to the hub.
void export_local_rank(int rank, int size, int socket);
Launch join_local_job(const Settings& settings);

/// By RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
Launch join_rendezvous(const Settings& settings);

/// Why this process can't use PMIx; empty if it can.
std::string pmix_obstacle();
Launch join_pmix(const Settings& settings);

}  // namespace tutti::runtime
