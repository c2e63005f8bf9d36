// Where a program gets its code. A program that has none runs on the interpreter.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "compiler/plan/program.hpp"
#include "runtime/base/settings.hpp"
#include "runtime/jit/jit.hpp"

namespace tutti::api {

/// What it took to get a program its code from the JIT.
struct Compilation {
  double seconds = 0;
  runtime::CodeSource source = runtime::CodeSource::compiled;
};

/// Thread-safe. Programs must be attached to their links.
class Engines : public std::enable_shared_from_this<Engines> {
 public:
  /// The values of TUTTI_ENGINE.
  enum class Policy : std::uint8_t { automatic, jit_only, interpreter_only };

  /// Throws if the settings demand a JIT and there is none.
  explicit Engines(runtime::Settings settings);

  /// Programs that already have code keep it.
  void set_policy(Policy policy) { policy_ = policy; }

  /// Leaves it to another rank on this machine to warn that there is no JIT.
  void keep_quiet() { quiet_ = true; }

  /// Whether a schedule that was compiled ahead of time runs its own code: no setting names an engine.
  [[nodiscard]] bool allows_aot() const { return policy_ == Policy::automatic; }

  /// Compiles now. Throws only if the settings demand the JIT.
  void compile(compiler::Program& program);

  [[nodiscard]] Compilation last_compilation() const;

  /// For a program that was not prepared and has run `uses` times: gives it code that the process already
  /// has, or has it compiled in the background once it has earned that. Never waits for the JIT. Returns
  /// after how many more uses to ask again.
  std::uint64_t review(const std::shared_ptr<compiler::Program>& program, std::uint64_t uses);

  static constexpr std::uint64_t never = ~std::uint64_t{0};

 private:
  [[nodiscard]] bool demands_jit() const { return policy_ == Policy::jit_only; }
  [[nodiscard]] bool wants_code(const compiler::Program& program) const;
  void install(compiler::Program& program, engine::Advance code, std::string_view source) const;
  void compile_or_throw(compiler::Program& program);
  void give_up(const std::exception& reason);

  runtime::Settings settings_;
  std::atomic<Policy> policy_;
  std::atomic<bool> quiet_{false};
  std::atomic<bool> given_up_{false};
  std::atomic<std::uint64_t> queued_{0};
  mutable std::mutex compilation_mutex_;
  Compilation last_compilation_;
};

}  // namespace tutti::api
