// The MPI library whose mpirun started this process, as a contestant. It is opened at run time, so that one
// installed command serves every library that has Open MPI's binary interface or MPICH's.
#pragma once

#include <memory>
#include <string>

#include "tools/command/bench/trial.hpp"

namespace tutti::bench {

/// MPI is initialized while this lives, so a process may have only one.
class MpiLibrary {
 public:
  MpiLibrary() = default;
  MpiLibrary(const MpiLibrary&) = delete;
  MpiLibrary& operator=(const MpiLibrary&) = delete;
  virtual ~MpiLibrary() = default;

  /// Among all ranks of the job. With it, Tutti needs to know nothing of the launcher.
  virtual Exchange exchange() = 0;
  /// Keeps the library's traffic moving while a rank waits in Tutti.
  virtual void make_progress() = 0;
  virtual std::unique_ptr<Contestant> make_contestant(bool in_place) = 0;
  /// Collective. A rank that fails leaves this out, and mpirun then ends the job.
  virtual void finalize() = 0;
};

/// Whether the environment is that of a rank under the mpirun of Open MPI, MPICH or one of its descendants.
bool under_mpirun();

/// Collective. With no path, it looks for the library of the mpirun that started the process.
std::unique_ptr<MpiLibrary> open_mpi_library(const std::string& path);

/// Why MPI has no such call; empty if it has.
std::string why_mpi_lacks(const Problem& problem, bool in_place);

}  // namespace tutti::bench
