// A short call in which this rank only sends returns before its peers have joined, and programs rely on that.
// But a link to another host is made by both its ends. So the first such call for each root is left to finish
// in the background, on a copy of its data, if the peers are late. So are the next few, which queue behind
// it.
#pragma once

#include <set>
#include <tutti/tutti.hpp>
#include <utility>

namespace tutti::mpi {

/// One for each communicator that spans hosts.
class FirstSends {
 public:
  /// Takes a call with even rows, if it is such a first call. A later failure shows in the next call.
  bool run(Communicator& communicator, const Call& call);

 private:
  std::set<std::pair<Kind, int>> kinds_and_roots_;
  int calls_behind_ = 0;  ///< How many in a row have been left in the background.
};

/// In MPI_Finalize: waits for the calls that are still in the background.
void finish_first_sends();

}  // namespace tutti::mpi
