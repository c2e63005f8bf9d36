// A file and all that it uses: found, read and parsed, each once.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "dsl/load.hpp"
#include "dsl/routine.hpp"
#include "dsl/syntax.hpp"

namespace tutti::dsl {

enum class Origin : std::uint8_t { disk, library };

struct Provenance {
  Origin origin = Origin::library;
  std::vector<std::size_t> uses;  ///< What its `use` lines found, as places in the list of files.
};

/// What definitions point into. Its parts never move.
struct Module {
  std::deque<Source> sources;
  std::vector<Provenance> provenance;  ///< Of each source.
  std::deque<Routine> routines;
};

/// Limits on one file together with all that it uses.
inline constexpr std::size_t max_text_bytes = std::size_t{4} << 20U;
inline constexpr std::size_t max_files = 256;

/// Reads no more than it takes to see that a file is too long. Throws `std::system_error`.
std::string read_text(const std::string& path);

/// Parses `first`, then the files that it uses, directly or not. Their text goes into `module`.
std::vector<Node> parse_with_uses(Source first, Origin origin, const Library& library, Module& module);

/// The schedules in the first file of a module that has the sources and provenance of one loaded earlier. It
/// looks for no file, and gives the same fingerprints.
std::vector<Definition> load_again(const std::shared_ptr<Module>& module);

}  // namespace tutti::dsl
