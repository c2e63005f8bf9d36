// A file and all that it uses: found, read and parsed, each once.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "dsl/load.hpp"
#include "dsl/routine.hpp"
#include "dsl/syntax.hpp"

namespace tutti::dsl {

/// What definitions point into. Its parts never move.
struct Module {
  std::deque<Source> sources;
  std::deque<Routine> routines;
};

/// Limits on one file together with all that it uses.
inline constexpr std::size_t max_text_bytes = std::size_t{4} << 20U;
inline constexpr std::size_t max_files = 256;

enum class Origin : std::uint8_t { disk, library };

struct ParsedFile {
  Node tree;
  std::vector<std::size_t> uses;  ///< Places in the list of files.
};

/// Reads no more than it takes to see that a file is too long. Throws `std::system_error`.
std::string read_text(const std::string& path);

/// Parses `first`, then the files that it uses, directly or not. Their text goes into `module`.
std::vector<ParsedFile> parse_with_uses(Source first, Origin origin, const Library& library, Module& module);

}  // namespace tutti::dsl
