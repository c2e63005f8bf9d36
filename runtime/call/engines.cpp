#include "runtime/call/engines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "compiler/base/process_mutex.hpp"
#include "runtime/base/limits.hpp"
#include "runtime/base/start_deadline.hpp"
#include "runtime/call/background.hpp"
#include "runtime/call/jit_delay.hpp"
#include "runtime/jit/jit.hpp"

namespace tutti::api {
namespace {

using compiler::Program;
using runtime::LogLevel;

/// The first program is compiled after this many uses, the second after twice as many, and so on. The time
/// that compiling takes thus grows only with the square root of the number of calls.
constexpr std::uint64_t uses_per_compilation = 8;

/// The JIT takes about 5 ms for each statement that a rank performs. Built-in schedules have a few dozen at
/// most, but one that is written out message by message, as imported ones are, may have thousands.
constexpr std::size_t most_statements_compiled = 100;

/// The background thread and the application's may both have found code for a program.
compiler::ProcessMutex installing;

bool has_short_step(const Program& program) {
  return std::ranges::any_of(program.plan().steps, [&](compiler::Plan::Range step) {
    return !program.operations()[step.begin].streamed;
  });
}

Engines::Policy policy_of(const runtime::Settings& settings) {
  if (!settings.allows_compiled_code()) return Engines::Policy::interpreter_only;
  return settings.text_of("TUTTI_ENGINE") == "jit" ? Engines::Policy::jit_only : Engines::Policy::automatic;
}

}  // namespace

Engines::Engines(runtime::Settings settings) : settings_(std::move(settings)), policy_(policy_of(settings_)) {
  if (demands_jit()) runtime::require_jit(settings_);
}

bool Engines::wants_code(const Program& program) const {
  if (program.code() != nullptr || program.tasks() != nullptr || policy_ == Policy::interpreter_only)
    return false;
  if (demands_jit() || program.plan().shape.size() <= most_statements_compiled) return true;
  settings_.log(LogLevel::info, fmt::format("{}: not compiled, as this rank's part has over {} statements",
                                            program.signature().text(), most_statements_compiled));
  return false;
}

void Engines::install(Program& program, engine::Advance code, std::string_view source) const {
  const std::lock_guard lock(installing);
  if (program.code() != nullptr) return;
  program.install(code, compiler::Engine::jit);
  if (settings_.log_level == LogLevel::info)
    settings_.log(LogLevel::info,
                  fmt::format("{}: moves to the jit, {}", program.signature().text(), source));
}

void Engines::compile_or_throw(Program& program) {
  constexpr std::array sources{"just compiled", "from the disk cache", "compiled earlier"};
  const auto start = std::chrono::steady_clock::now();
  const runtime::JitCode code = runtime::jit_compile(program, settings_);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  install(program, code.advance, sources[static_cast<std::size_t>(code.source)]);
  const std::lock_guard lock(compilation_mutex_);
  last_compilation_ = {time.count(), code.source};
}

Compilation Engines::last_compilation() const {
  const std::lock_guard lock(compilation_mutex_);
  return last_compilation_;
}

void Engines::give_up(const std::exception& reason) {
  // After a shortage, a later use of the program tries again.
  if (dynamic_cast<const runtime::Shortage*>(&reason) != nullptr || given_up_.exchange(true)) return;
  settings_.log(quiet_ ? LogLevel::info : LogLevel::warn,
                fmt::format("{}; calls run on the interpreter", reason.what()));
}

void Engines::compile(Program& program) {
  if (!wants_code(program)) return;
  if (demands_jit()) return runtime::outlast_shortage(settings_, [&] { compile_or_throw(program); });
  try {
    if (!given_up_) compile_or_throw(program);
  } catch (const std::exception& error) {
    give_up(error);
  }
}

std::uint64_t Engines::review(const std::shared_ptr<Program>& program, std::uint64_t uses) {
  if (!wants_code(*program)) return never;
  if (const engine::Advance code = runtime::find_compiled(*program)) {
    install(*program, code, "compiled earlier");
    return never;
  }
  if (given_up_) return never;
  if (!demands_jit()) {
    if (!has_short_step(*program)) {
      settings_.log(LogLevel::info, fmt::format("{}: not compiled, as it has no step of short transfers",
                                                program->signature().text()));
      return never;
    }
    const std::uint64_t threshold = uses_per_compilation * (queued_ + 1);
    if (uses < threshold) return threshold - uses;
    if (const std::uint64_t more = queued_ == 0 ? uses_until_jit(settings_, program.get(), uses) : 0)
      return more;
  }
  const bool queued =
      run_in_background(program.get(), [self = shared_from_this(), weak = std::weak_ptr{program}] {
        const std::shared_ptr<Program> alive = weak.lock();
        try {
          if (alive && self->wants_code(*alive) && !self->given_up_) self->compile_or_throw(*alive);
        } catch (const std::exception& error) {
          self->give_up(error);
        }
      });
  if (queued) ++queued_;
  // Work in the background may be paused, and asking again resumes it.
  return uses;
}

}  // namespace tutti::api
