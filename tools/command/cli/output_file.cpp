#include "tools/command/cli/output_file.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "tools/command/cli/command.hpp"

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const std::string& name, std::error_code code = {errno, std::generic_category()}) {
  throw std::system_error(code, "can't write " + name);
}

/// Errors call the file `name`.
void write_file(const std::string& path, const char* mode, const std::string& name,
                const std::function<void(std::FILE*)>& write) {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), mode), std::fclose);
  if (!file) fail(name);
  try {
    write(file.get());
  } catch (const std::system_error& error) {
    fail(name, error.code());
  }
  if (std::fclose(file.release()) != 0) fail(name);
}

std::string draft_beside(const fs::path& path) {
  return path.parent_path() / fmt::format(".tutti.{}{}", getpid(), path.extension().string());
}

}  // namespace

void write_output(const std::string& path, const std::function<void(std::FILE*)>& write) {
  if (path == "-") return write(stdout);
  write_file(path, "we", path, write);
}

Draft::Draft(const std::string& path) : path_(path), draft_(draft_beside(path)) {}

Draft::~Draft() { unlink(draft_.c_str()); }

void Draft::write(const std::string& text) const {
  write_file(draft_, "wxe", path_, [&](std::FILE* file) { fmt::print(file, "{}", text); });
}

void Draft::commit() const {
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail(path_);
}

void refuse_source(const char* option, const std::string& path, const dsl::Definition& definition) {
  const auto is_path = [&](const auto& source) {
    std::error_code ignored;
    return fs::equivalent(source->name, path, ignored);
  };
  if (fs::path(path).extension() == ".tutti" || std::ranges::any_of(definition.sources, is_path))
    throw UsageError(fmt::format("{}: writing {} could destroy a schedule", option, path));
}

void check_output(const char* option, const std::string& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    throw UsageError(fmt::format("{}: {} is not a plain file", option, path));
  const fs::path folder = fs::path(path).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, ignored))
    throw UsageError(fmt::format("{}: there is no folder {}", option, folder.string()));
}

}  // namespace tutti::cli
