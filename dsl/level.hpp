// The levels of a machine by which a schedule can group its ranks.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti::dsl {

/// From the outermost inwards. `switches` are leaf switches, and `caches` those of the last level.
enum class Level : std::uint8_t { switches, hosts, sockets, numa_nodes, caches };

inline constexpr std::size_t level_count = static_cast<std::size_t>(Level::caches) + 1;

}  // namespace tutti::dsl
