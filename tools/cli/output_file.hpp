// Writes a file that the user has named.
#pragma once

#include <cerrno>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <system_error>

namespace tutti::cli {

/// The path "-" is standard output. Throws an error that names the path if anything fails.
inline void write_output(const std::string& path, const std::function<void(std::FILE*)>& write) {
  if (path == "-") return write(stdout);
  const auto failure = [&](std::error_code code) { return std::system_error(code, "can't write " + path); };
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "we"), std::fclose);
  if (!file) throw failure({errno, std::generic_category()});
  try {
    write(file.get());
  } catch (const std::system_error& error) {
    throw failure(error.code());
  }
  if (std::fclose(file.release()) != 0) throw failure({errno, std::generic_category()});
}

}  // namespace tutti::cli
