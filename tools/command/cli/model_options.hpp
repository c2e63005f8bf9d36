// The options that describe a machine's speeds to the cost model.
#pragma once

#include <string>

#include "compiler/cost/loggp.hpp"
#include "tools/command/cli/command.hpp"

namespace tutti::cli {

/// As `--inside` and `--local` take them.
std::string to_text(const compiler::LogGP& link);
std::string to_text(const compiler::LocalWork& local);
/// The options that give this model.
std::string to_text(const compiler::Model& model);

class ModelOptions {
 public:
  void declare(ArgumentList& arguments);
  [[nodiscard]] compiler::Model parse() const;

 private:
  std::string inside_ = to_text(compiler::Model{}.inside);
  std::string between_ = to_text(compiler::Model{}.between);
  std::string local_ = to_text(compiler::Model{}.local);
  std::string nics_ = std::to_string(compiler::Model{}.nics);
  bool stable_memory_ = false;
};

}  // namespace tutti::cli
