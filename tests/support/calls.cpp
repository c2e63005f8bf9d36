#include "tests/support/calls.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "compiler/backends/cpp/unit.hpp"
#include "compiler/catalog/catalog.hpp"

namespace tutti::testing {
namespace {

const std::filesystem::path cases = TUTTI_SOURCE_DIR "/tests/cases";

Schedule schedule_for(const dsl::Definition& definition, const CallSpec& spec) {
  const tutti_compiled* code = spec.engine == Engine::aot ? &compiled(definition) : nullptr;
  return Schedule(api::make_algorithm(definition, spec.parameters, code));
}

api::Engines::Policy policy_for(Engine engine) {
  using Policy = api::Engines::Policy;
  switch (engine) {
    case Engine::interpreter: return Policy::interpreter_only;
    case Engine::jit: return Policy::jit_only;
    case Engine::aot:
    case Engine::offload: return Policy::automatic;
  }
  throw std::invalid_argument("there is no such engine");
}

Engine engine_on(const Communicator& group, Engine named) {
  const bool shares_memory = Internals::endpoint(group).settings().allows(runtime::Transport::shm);
  return shared_memory_needs_interpreter && shares_memory ? Engine::interpreter : named;
}

bool needs_preparing(const CallSpec& spec) {
  return spec.engine != Engine::interpreter || spec.engines_differ;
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

bool applies(const dsl::Definition& definition, const Communicator& group, const CallSpec& spec) {
  const compiler::Case where{group.size(), spec.root, Internals::members(group).hosts(), spec.parameters};
  return std::holds_alternative<compiler::Schedule>(compiler::Expander(definition, where).expand(0));
}

void use(Communicator& group, const Schedule& schedule, Engine engine) {
  Internals::set_engine_policy(group, policy_for(engine_on(group, engine)));
  group.use(schedule);
}

TestCall::TestCall(Communicator& group, const dsl::Definition& definition, const CallSpec& spec)
    : group_(group),
      spec_(spec),
      schedule_(schedule_for(definition, spec)),
      workload_({definition.kind, spec.type, spec.op, spec.count, group.size(), spec.root}, group.rank(),
                spec.in_place, spec.stable) {
  if (spec.persistent) {
    use(group_, schedule_, spec_.engine);
    persistent_ = group_.persistent(workload_.call());
  } else if (needs_preparing(spec)) {
    prepare();
  }
}

void TestCall::prepare() {
  use(group_, schedule_, spec_.engine);
  group_.prepare(workload_.call());
}

/// Another call may have put its own schedule in charge since this one was last made.
void TestCall::take_turn() {
  if (persistent_ || Internals::last_ran(group_, schedule_)) return;
  needs_preparing(spec_) ? prepare() : use(group_, schedule_, spec_.engine);
}

void TestCall::run() {
  workload_.refill();
  take_turn();
  persistent_ ? persistent_->run() : group_.run(workload_.call());
  check_engine();
  check_result();
}

void TestCall::run_on(const void* input, void* output) {
  Call call = workload_.call();
  call.input = input;
  call.output = output;
  take_turn();
  group_.run(call);
}

void TestCall::start() {
  workload_.refill();
  take_turn();
  if (persistent_) {
    persistent_->start();
  } else {
    request_ = group_.start(workload_.call());
  }
  check_engine();
}

void TestCall::finish() {
  request().wait();
  check_result();
}

void TestCall::check_engine() const {
  const Engine ran = group_.last_call().engine;
  if (ran == engine_on(group_, spec_.engine)) return;
  throw std::runtime_error(fmt::format("{} on rank {} of {} ran on the {}, and not on the {}",
                                       schedule_.name(), group_.rank(), group_.size(), name_of(ran),
                                       name_of(spec_.engine)));
}

void TestCall::check_result() const {
  const std::size_t wrong = workload_.count_wrong();
  if (wrong == 0) return;
  throw std::runtime_error(fmt::format(
      "{} wrong elements on rank {} of {}: {}, count {}, root {}, {}{}", wrong, group_.rank(), group_.size(),
      schedule_.name(), spec_.count, spec_.root, name_of(spec_.engine), spec_.in_place ? ", in place" : ""));
}

}  // namespace tutti::testing
