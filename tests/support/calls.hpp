// Calls of a schedule on a group, checked against the scalar reference.
#pragma once

#include <string>
#include <vector>

#include "compiler/pipeline.hpp"
#include "runtime/group/group.hpp"
#include "tools/command/bench/workload.hpp"

struct tutti_compiled;

namespace tutti::testing {

/// A built-in's name, or the name of a file in tests/cases/good or tests/cases/progress without its ending.
const dsl::Definition& schedule(const std::string& name);

/// The names of the files in a folder of tests/cases that define a schedule.
std::vector<std::string> case_names(const std::string& folder);

/// The code for one of those cases, from the target tutti_test_compiled. Built-ins have none.
const tutti_compiled& compiled(const dsl::Definition& definition);

struct CallSpec {
  std::uint64_t count = 1;
  Type type = Type::i32;
  Op op = Op::sum;
  int root = 0;
  bool in_place = false;
  compiler::Engine engine = compiler::Engine::interpreter;
  compiler::Parameters parameters;
  bool stable = false;  ///< The buffers are held for registration.
  /// Connecting takes a call number, so if any rank does it to compile, all must.
  bool engines_differ = false;
};

/// False if a `require` refuses the group.
bool applies(const dsl::Definition& definition, const runtime::Group& group, const CallSpec& spec = {});

/// A program and its buffers.
class TestCall {
 public:
  /// Collective if the engine is not the interpreter, since code is compiled for the links.
  TestCall(runtime::Group& group, const dsl::Definition& definition, const CallSpec& spec);

  /// Fills the buffers with new data, makes the call, and throws if an element is wrong.
  void run();
  /// The same in two halves.
  void start();
  void finish();

  compiler::Program& program() { return *program_; }
  runtime::Request& request() { return request_; }
  bench::Workload& workload() { return workload_; }

 private:
  void check();

  runtime::Group& group_;
  bench::Workload workload_;
  std::unique_ptr<compiler::Program> program_;
  runtime::Request request_;
};

}  // namespace tutti::testing
