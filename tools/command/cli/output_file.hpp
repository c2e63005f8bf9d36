// Writing files that the user has named. Each failure throws an error that names the path.
#pragma once

#include <cstdio>
#include <functional>
#include <string>

#include "tools/command/cli/values.hpp"

namespace tutti::cli {

/// Writes straight to the path, which may be a device, a pipe, or "-" for standard output.
void write_output(const std::string& path, const std::function<void(std::FILE*)>& write);

/// A file's next contents, which wait beside it until they are whole: a failure or an interruption leaves
/// the old file as it was.
class Draft {
 public:
  explicit Draft(const std::string& path);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  void write(const std::string& text) const;
  void commit() const;

 private:
  std::string path_;
  std::string draft_;
};

/// Throws a usage error that names `option` if the path is, or is named like, a file of the schedule.
void refuse_source(const char* option, const std::string& path, const dsl::Definition& definition);

/// Throws a usage error that names `option` unless a draft could replace the path.
void check_output(const char* option, const std::string& path);

}  // namespace tutti::cli
