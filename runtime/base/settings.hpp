// Every TUTTI_* setting. The table in settings.cpp gives each one's name, default and meaning.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tutti/port.hpp>
#include <vector>

namespace tutti::runtime {

enum class LogLevel : std::uint8_t { off, warn, info };

struct Settings {
  struct Verbs {
    std::string device;
    std::optional<int> port;
    std::optional<int> gid_index;
    std::optional<int> pkey;
    std::optional<int> mtu;
    int service_level = 0;
    int traffic_class = 0;
    int ack_timeout = 0;
    int retry = 0;
    int rnr_retry = 0;
    std::uint32_t inline_bytes = 0;
    std::uint32_t slot_bytes = 0;
    std::uint64_t eager_bytes = 0;
    std::optional<std::uint64_t> ring_budget;
    bool relaxed_ordering = false;
  };

  std::vector<engine::Transport> transports;
  std::chrono::duration<double> timeout{};
  std::chrono::duration<double> stall_warning{};
  LogLevel log_level = LogLevel::warn;
  bool progress_thread = false;
  bool sleep = true;
  std::string host;
  std::string interface;
  std::string secret;
  std::optional<int> rendezvous_port;
  std::uint32_t credits = 0;
  std::uint32_t chunk_bytes = 0;
  std::uint64_t single_copy_bytes = 0;
  std::optional<bool> streaming_stores;  ///< Empty if each link measures.
  Verbs verbs;
  std::string cache_folder;
  std::uint64_t cache_bytes = 0;
  std::string jit_plugin;
  std::string trace_file;
  std::uint64_t trace_bytes = 0;

  /// The defaults.
  Settings();

  /// The defaults, overridden by the environment. Throws for a value that makes no sense.
  static Settings from_environment();

  /// Throws for an unknown name or a value that makes no sense. An empty value restores the default.
  void set(std::string_view name, std::string_view value);
  [[nodiscard]] const std::string& text_of(std::string_view name) const;

  /// A line NAME=VALUE for each setting that all ranks of a group must share.
  [[nodiscard]] std::string shared_text() const;

  [[nodiscard]] bool allows(engine::Transport transport) const;

  /// False if every call must run on the interpreter. Throws if a trace needs that and the JIT is demanded.
  [[nodiscard]] bool allows_compiled_code() const;

  /// Writes a line to standard error, if the log level asks for it.
  void log(LogLevel level, std::string_view message) const;

 private:
  std::map<std::string_view, std::string> texts_;
};

struct SettingInfo {
  std::string_view name;
  std::string_view default_value;
  std::string_view help;
  bool shared;
  /// Throws `std::invalid_argument`, saying what it takes.
  void (*apply)(Settings&, std::string_view);
};

std::span<const SettingInfo> setting_table();

/// The names in the environment that begin with TUTTI_ and are no setting.
std::vector<std::string> unknown_settings();

}  // namespace tutti::runtime
