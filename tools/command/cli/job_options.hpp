// The options that say which ranks run, and on what, shared by the subcommands that time calls.
#pragma once

#include <tutti/tutti.hpp>

#include "tools/command/cli/placement_options.hpp"

namespace tutti::cli {

class JobOptions {
 public:
  void declare(ArgumentList& arguments);
  /// Comes before the rest. Throws for a wrong setting too, and if the JIT was asked for and is not there.
  void parse();

  /// 0 if this process is one rank of a launcher's job.
  [[nodiscard]] int local_ranks() const { return local_ranks_; }
  /// Where the local ranks are to believe that they run.
  [[nodiscard]] const compiler::Case& local_group() const { return local_group_; }
  /// The group that the options describe, for a command that starts no ranks. It needs no `parse`.
  [[nodiscard]] compiler::Case described_group() const;
  /// The settings that the options stand for. Under a launcher, `local_rank` is -1.
  [[nodiscard]] Context::Options context_options(int local_rank) const;

 private:
  std::string ranks_;
  std::string transport_;
  std::string engine_;
  PlacementOptions placement_;
  int local_ranks_ = 0;
  compiler::Case local_group_;
};

}  // namespace tutti::cli
