// Compiled objects on disk. Whatever goes wrong with the cache costs only time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/settings.hpp"
#include "runtime/base/system.hpp"

namespace tutti::runtime {

/// Any number of processes may share a folder. It is used only if it belongs to this user and nobody else can
/// write to it, since its files are run as code.
class ObjectCache {
 public:
  explicit ObjectCache(const Settings& settings);

  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  /// Makes room by removing the entries that were used longest ago.
  void store(std::string_view key, std::string_view object) const;

  /// The folder that the settings name; empty if the cache is off.
  static std::string folder_of(const Settings& settings);

 private:
  void trim() const;

  Descriptor folder_;
  std::uint64_t most_bytes_;
};

}  // namespace tutti::runtime
