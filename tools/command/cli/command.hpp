// What a subcommand of `tutti` is. Only main.cpp sees the option parser, which is slow to compile.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace tutti::cli {

/// Ends the command with status 2. Any other exception ends it with status 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Where a subcommand declares its arguments. Names are written "-n,--ranks", or "SCHEDULE" for a positional
/// argument, which is required unless written "[SCHEDULE]". A value that is not empty beforehand is shown as
/// the default.
class ArgumentList {
 public:
  virtual ~ArgumentList() = default;
  virtual void flag(const std::string& names, bool& value, const std::string& help) = 0;
  virtual void text(const std::string& names, std::string& value, const std::string& help) = 0;
  /// An option that may be repeated, or a positional argument that takes all the rest, and all after `--`.
  virtual void list(const std::string& names, std::vector<std::string>& values, const std::string& help) = 0;
};

class Command {
 public:
  struct Description {
    std::string name;
    std::string summary;
    std::string example;
  };

  virtual ~Command() = default;
  [[nodiscard]] virtual Description describe() const = 0;
  virtual void declare(ArgumentList& arguments) = 0;
  /// Returns the exit status.
  virtual int run() = 0;
};

}  // namespace tutti::cli
