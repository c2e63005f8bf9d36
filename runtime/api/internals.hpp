// What Tutti's own tests and commands need of the public classes, and the API does not offer. It is not
// installed, and libtutti.so does not export it. Calls are never made through here: they take the public way.
#pragma once

#include <tutti/tutti.hpp>

#include "runtime/call/job.hpp"

namespace tutti::api {

class Internals {
 public:
  /// A context whose settings and endpoint `adjust` may change, for instance to give it a stand-in device.
  static Context make_context(Context::Options options, Job::Adjustment adjust);

  /// Takes the place of TUTTI_ENGINE for the programs that the communicator's context makes from now on.
  static void set_engine_policy(const Communicator& communicator, Engines::Policy policy);

  static runtime::Endpoint& endpoint(const Communicator& communicator);
  static const runtime::Members& members(const Communicator& communicator);

  /// The sum over this rank's links.
  static runtime::Traffic traffic(const Communicator& communicator);
  /// The transport to each peer that has a link.
  static std::map<int, runtime::Transport> transports(const Communicator& communicator);

  /// The program and the algorithm of the call that `last_call` reports on. There must have been one.
  static const compiler::Program& last_program(const Communicator& communicator);
  static const SharedAlgorithm& last_algorithm(const Communicator& communicator);
  /// Whether that call ran this very object or a copy of it. False before the first call.
  static bool last_ran(const Communicator& communicator, const Schedule& schedule);

  /// The latest in the communicator's context.
  static Compilation last_compilation(const Communicator& communicator);

  /// Unlike `Request::test`, this advances nothing.
  static bool is_pending(const Request& request);
};

}  // namespace tutti::api
