// What this process holds, for tests that look for leaks.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace tutti::testing {

inline long open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

/// Rings and doorbells.
inline long shared_mappings() {
  long count = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);)
    count += line.find("memfd:tutti") != std::string::npos ? 1 : 0;
  return count;
}

}  // namespace tutti::testing
