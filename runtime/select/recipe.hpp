// What a rule chooses: a schedule, and parameters that may depend on the length of the call.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/select/algorithm.hpp"

namespace tutti::api {

/// Copies share the algorithms that any of them has made. It is thread-safe, and throws only `tutti::Error`.
class Recipe {
 public:
  /// Checks the parameters at once, as `make_algorithm` does.
  Recipe(dsl::Definition definition, compiler::Parameters parameters);

  /// Parses the schedule only when a call needs it, since most jobs use few of the built-in rules.
  static Recipe of_built_in(const std::string& name, compiler::Parameters parameters);

  [[nodiscard]] dsl::Kind kind() const { return kind_; }
  [[nodiscard]] const compiler::Parameters& parameters() const;
  /// Some parameter names `bytes`.
  [[nodiscard]] bool reads_bytes() const { return reads_bytes_; }
  /// Of the schedule's text and the parameters, wherever its file lies.
  [[nodiscard]] std::uint64_t identity() const;

  /// For a row of `bytes` in a group of `size`. Lengths that give the parameters the same values get the same
  /// one.
  [[nodiscard]] SharedAlgorithm algorithm(std::uint64_t bytes, int size) const;

 private:
  struct State;
  Recipe(dsl::Kind kind, compiler::Parameters parameters);

  dsl::Kind kind_;
  bool reads_bytes_;
  std::shared_ptr<State> state_;
};

}  // namespace tutti::api
