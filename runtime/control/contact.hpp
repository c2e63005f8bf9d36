// What the ranks of a group learn of each other when it is made.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "runtime/control/addresses.hpp"

namespace tutti::runtime {

using Secret = std::array<std::uint64_t, 2>;

/// Plain bytes, since it travels through the launcher's exchange.
struct Contact {
  std::uint64_t id = 0;  ///< Random; names the process.
  Secret secret{};       ///< Random; whoever connects to the process must show it.
  std::uint64_t machine = 0;
  std::uint64_t host = 0;       ///< The machine, or the part of it that TUTTI_HOST names.
  std::int64_t numa_node = -1;  ///< -1 for a process that may run anywhere.
  std::array<char, 40> description{};
  Listeners listeners;

  /// Such as "pid 4711 on node3".
  [[nodiscard]] std::string_view text() const {
    const std::string_view all{description.data(), description.size()};
    return all.substr(0, all.find('\0'));
  }
};

}  // namespace tutti::runtime
