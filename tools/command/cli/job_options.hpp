// The options that say which ranks run, and on what, shared by the subcommands that time calls.
#pragma once

#include "runtime/base/plans.hpp"
#include "runtime/base/settings.hpp"
#include "tools/command/cli/command.hpp"

namespace tutti::cli {

class JobOptions {
 public:
  void declare(Arguments& arguments);
  /// Takes the text of `--hosts`, and reads the settings. Comes before the rest.
  void parse(const std::string& hosts);

  /// 0 if this process is one rank of a launcher's job.
  [[nodiscard]] int local_ranks() const { return local_ranks_; }
  [[nodiscard]] const std::vector<int>& hosts() const { return hosts_; }
  [[nodiscard]] runtime::Settings settings_of(int local_rank) const;
  /// Throws if the JIT was asked for and is not there.
  [[nodiscard]] compiler::Engine choose_engine() const;

 private:
  std::string ranks_;
  std::string transport_;
  std::string engine_;
  int local_ranks_ = 0;
  std::vector<int> hosts_;
  runtime::Settings settings_;
};

}  // namespace tutti::cli
