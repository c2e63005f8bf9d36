#include "tests/support/calls.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "compiler/backends/cpp/unit.hpp"
#include "compiler/catalog/catalog.hpp"
#include "runtime/aot/aot.hpp"
#include "runtime/jit/jit.hpp"
#include "tools/command/bench/make_program.hpp"

namespace tutti::testing {
namespace {

const std::filesystem::path cases = TUTTI_SOURCE_DIR "/tests/cases";

compiler::Case case_of(const runtime::Group& group, const CallSpec& spec) {
  return {group.size(), spec.root, group.members().hosts(), spec.parameters};
}

}  // namespace

const dsl::Definition& schedule(const std::string& name) {
  if (name.find('/') != std::string::npos) return catalog::builtin(name);
  static std::mutex mutex;
  static std::map<std::string, dsl::Definition> loaded;
  const std::lock_guard lock(mutex);
  if (!loaded.contains(name)) {
    const std::filesystem::path good = cases / "good" / (name + ".tutti");
    loaded.emplace(
        name, catalog::find(std::filesystem::exists(good) ? good : cases / "progress" / good.filename()));
  }
  return loaded.at(name);
}

std::vector<std::string> case_names(const std::string& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(cases / folder)) {
    if (!catalog::find_all(entry.path()).empty()) names.insert(entry.path().stem());
  }
  return {names.begin(), names.end()};
}

const tutti_compiled& compiled(const dsl::Definition& definition) {
  void* module = dlopen(TUTTI_BINARY_DIR "/test-bin/libtutti_test_compiled.so", RTLD_NOW);
  const std::string symbol = "tutti_compiled_" + compiler::handle_name(definition, "");
  const void* handle = module == nullptr ? nullptr : dlsym(module, symbol.c_str());
  if (handle == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const tutti_compiled*>(handle);
}

bool applies(const dsl::Definition& definition, const runtime::Group& group, const CallSpec& spec) {
  return std::holds_alternative<compiler::Schedule>(
      compiler::Expander(definition, case_of(group, spec)).expand(0));
}

TestCall::TestCall(runtime::Group& group, const dsl::Definition& definition, const CallSpec& spec)
    : group_(group),
      workload_({definition.kind, spec.type, spec.op, spec.count, group.size(), spec.root}, group.rank(),
                spec.in_place, spec.stable) {
  const compiler::Case where = case_of(group, spec);
  program_ =
      compiler::make_program(compiler::make_plan(definition, where, group.rank(), {workload_.overlap()}),
                             definition, where, spec.count, spec.type, spec.op);
  if (spec.engine != compiler::Engine::interpreter || spec.engines_differ) group.connect(*program_);
  if (spec.engine == compiler::Engine::jit) {
    program_->install(runtime::jit_compile(*program_, group.endpoint()->settings()).advance, spec.engine);
  } else if (spec.engine == compiler::Engine::aot &&
             !api::install_compiled(compiled(definition), *program_)) {
    throw std::runtime_error("no code was compiled ahead of time for " + program_->signature()->text);
  }
}

void TestCall::run() {
  workload_.refill();
  group_.run(*program_, workload_.input(), workload_.output());
  check();
}

void TestCall::start() {
  workload_.refill();
  request_.program = program_.get();
  request_.input = workload_.input();
  request_.output = workload_.output();
  group_.start(request_);
}

void TestCall::finish() {
  group_.wait(request_);
  check();
}

void TestCall::check() {
  const std::size_t wrong = workload_.count_wrong();
  if (wrong == 0) return;
  throw std::runtime_error(fmt::format("{} wrong elements on rank {} of {}: {}, {}{}", wrong, group_.rank(),
                                       group_.size(), program_->signature()->text,
                                       runtime::name_of(program_->engine()),
                                       workload_.overlap() == compiler::Overlap::none ? "" : ", in place"));
}

}  // namespace tutti::testing
