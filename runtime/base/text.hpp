// Numbers as people type them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/base/trimmed.hpp"

namespace tutti::runtime {

/// Decimal, or hexadecimal after "0x".
std::optional<std::int64_t> parse_integer(std::string_view text);

/// "4096", "4k", "4K", "4KB" or "4KiB"; likewise M, G and T. All units are powers of 1024.
std::optional<std::uint64_t> parse_bytes(std::string_view text);

/// Exact, as `parse_bytes` reads it: "4K" or "4100".
std::string bytes_text(std::uint64_t bytes);

using compiler::trimmed;

}  // namespace tutti::runtime
