// Writing a file so that a failure or an interruption leaves the old one whole.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "tools/cli/command.hpp"

namespace tutti::cli {

/// A file's next contents, which wait beside it until they are whole.
class Draft {
 public:
  explicit Draft(std::filesystem::path path)
      : path_(std::move(path)),
        draft_(path_.parent_path() / fmt::format(".tutti.{}{}", getpid(), path_.extension().string())) {}
  ~Draft() { unlink(draft_.c_str()); }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  void write(const std::string& text) const {
    std::FILE* file = std::fopen(draft_.c_str(), "wxe");
    if (file == nullptr) fail();
    const bool whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
    if (std::fclose(file) != 0 || !whole) fail();
  }

  void commit() const {
    if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail();
  }

 private:
  [[noreturn]] void fail() const {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "can't write " + path_.string());
  }

  std::filesystem::path path_;
  std::filesystem::path draft_;
};

inline void check_output(const char* option, const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored))
    throw UsageError(fmt::format("{}: {} is not a plain file", option, path.string()));
  if (path.has_parent_path() && !std::filesystem::is_directory(path.parent_path(), ignored))
    throw UsageError(fmt::format("{}: there is no folder {}", option, path.parent_path().string()));
}

}  // namespace tutti::cli
