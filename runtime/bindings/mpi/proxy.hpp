// What the interposer keeps for one MPI communicator, and the general path of its calls.
#pragma once

#include <tutti/tutti.hpp>

#include "runtime/bindings/mpi/combiner.hpp"
#include "runtime/bindings/mpi/reason.hpp"
#include "runtime/bindings/mpi/staging.hpp"

namespace tutti::mpi {

/// Like the collectives of its MPI communicator, it is for one thread at a time.
class Proxy {
 public:
  explicit Proxy(Communicator communicator) : communicator_(std::move(communicator)) {}

  Communicator& communicator() { return communicator_; }

  /// Runs any call, or says why not. Throws `Fault` for bad arguments.
  Reason run(const Arguments& given);

 private:
  void move(const Arguments& given);
  Reason reduce(const Arguments& given);
  void run_reduction(const Arguments& given, const Datatype& type, std::size_t unit_bytes, Call call);

  Communicator communicator_;
  Staging input_;
  Staging output_;
  Combiner combiner_;
};

}  // namespace tutti::mpi
