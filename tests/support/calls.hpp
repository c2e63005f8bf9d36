// Calls of a schedule through the public API, checked against the scalar reference.
#pragma once

#include <optional>
#include <string>
#include <tutti/tutti.hpp>
#include <vector>

#include "compiler/pipeline.hpp"
#include "runtime/api/internals.hpp"
#include "tools/command/bench/workload.hpp"

namespace tutti::testing {

using api::Internals;

/// A built-in's name, or the name of a file in tests/cases/good or tests/cases/progress without its ending.
const dsl::Definition& schedule(const std::string& name);

/// The names of the files in a folder of tests/cases that define a schedule.
std::vector<std::string> case_names(const std::string& folder);

/// The code for one of those cases, from the target tutti_test_compiled. Built-ins have none.
const tutti_compiled& compiled(const dsl::Definition& definition);

/// If set, ranks that may share memory run on the interpreter whatever engine a test names.
inline bool shared_memory_needs_interpreter = false;

struct CallSpec {
  std::uint64_t count = 1;
  Type type = Type::i32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  Engine engine = Engine::interpreter;
  compiler::Parameters parameters;
  bool stable = false;  ///< The buffers have a `Registration`. Otherwise they are ordinary memory.
  /// Preparing is collective, so if any rank does it to compile, all must.
  bool engines_differ = false;
  bool persistent = false;  ///< The call is a `Persistent`, which also keeps its buffers registered.
};

/// False if a `require` refuses the group.
bool applies(const dsl::Definition& definition, const Communicator& group, const CallSpec& spec = {});

/// Puts a schedule in charge of its kind, and lets no other engine run the calls that follow. For the JIT,
/// they must also be prepared.
void use(Communicator& group, const Schedule& schedule, Engine engine);

/// A call and its buffers. Several may take turns on one communicator.
///
/// A call that is persistent, or on another engine than the interpreter, is prepared by the constructor,
/// which is then collective.
class TestCall {
 public:
  TestCall(Communicator& group, const dsl::Definition& definition, const CallSpec& spec);

  /// Fills the buffers with new data, and makes a blocking call. Throws if an element is wrong, or if another
  /// engine ran than the one asked for.
  void run();
  /// The same as a non-blocking call.
  void start();
  void finish();

  /// Collective: connects, and compiles if the engine is the JIT.
  void prepare();
  /// A blocking call on these buffers, with nothing filled or checked.
  void run_on(const void* input, void* output);

  /// Of the latest `start`.
  Request& request() { return persistent_ ? *persistent_ : request_; }
  [[nodiscard]] bool pending() { return Internals::is_pending(request()); }
  bench::Workload& workload() { return workload_; }

 private:
  void take_turn();
  void check_engine() const;
  void check_result() const;

  Communicator& group_;
  CallSpec spec_;
  Schedule schedule_;
  bench::Workload workload_;
  Request request_;
  std::optional<Persistent> persistent_;
};

}  // namespace tutti::testing
