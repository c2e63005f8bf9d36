// The options that say where ranks run: `--hosts`, `--ranks-per-host` and `--machine`.
#pragma once

#include <optional>
#include <string>

#include "compiler/expand/expand.hpp"
#include "tools/command/cli/command.hpp"

namespace tutti::cli {

/// Its functions throw `UsageError` for a bad value, and if more than one of the options is given.
class PlacementOptions {
 public:
  /// `usual` tells the help what holds if none is given, such as "all on one host".
  void declare(ArgumentList& arguments, const std::string& usual);

  [[nodiscard]] bool given() const;

  /// The text of `--ranks` if there is one, else the size that `--hosts` or `--machine` gives, else `usual`.
  [[nodiscard]] std::string ranks_or(const std::string& ranks, const std::string& usual) const;

  /// Throws unless a group of this size can be placed. It takes no memory for the group.
  void check_size(int size) const;

  /// A case with its size, hosts and levels. It has no hosts if no option is given.
  [[nodiscard]] compiler::Case place(int size) const;

  /// What `--ranks-per-host` or `--machine` describes.
  [[nodiscard]] std::optional<compiler::RegularMachine> machine() const;

 private:
  /// The number of ranks that `--hosts` or `--machine` has room for.
  [[nodiscard]] std::optional<int> room() const;

  std::string hosts_;
  std::string ranks_per_host_;
  std::string machine_;
};

}  // namespace tutti::cli
