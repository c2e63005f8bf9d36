// The values that subcommands take on the command line. Every function throws `UsageError` for a bad one;
// `option` is the name that the message gives it, such as "--bytes".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/expand/expand.hpp"
#include "dsl/load.hpp"

namespace tutti::cli {

inline constexpr int max_group_size = 1 << 24;
inline constexpr std::size_t max_group_sizes = 4096;  ///< In one `--ranks`.
inline constexpr std::uint64_t max_bytes = std::uint64_t{1} << 50;

std::vector<std::string_view> split_at_commas(std::string_view text);

/// A decimal integer from `lowest` to `highest`, both included.
std::int64_t parse_integer(std::string_view option, std::string_view text, std::int64_t lowest,
                           std::int64_t highest);

/// Group sizes such as "1..16,32", where both ends count. Ascending, each once.
std::vector<int> parse_ranks(std::string_view text, int highest = max_group_size);

/// A size such as "4096", "4k", "4K", "4KB" or "4KiB". Every unit is a power of 1024.
std::uint64_t parse_bytes(std::string_view option, std::string_view text);

/// Sizes and ranges with commas between, in the order written. A range such as "8..1M" doubles, and
/// includes both ends; 1 follows 0.
std::vector<std::uint64_t> parse_byte_list(std::string_view option, std::string_view text);

/// The NAME=VALUE words of `--set`.
compiler::Parameters parse_parameters(const std::vector<std::string>& assignments,
                                      std::string_view option = "--set");

/// The position of `text` among `choices`.
std::size_t parse_choice(std::string_view option, std::string_view text,
                         const std::vector<std::string>& choices);

dsl::Kind parse_kind(std::string_view option, std::string_view text);

/// The schedules that a path, FILE:NAME or a built-in's name stands for; none if the file defines none.
/// A fault in the file is a `dsl::Error`.
std::vector<dsl::Definition> find_schedules(const std::string& word);

/// The same, where the word must stand for exactly one.
dsl::Definition find_schedule(const std::string& word);

}  // namespace tutti::cli
