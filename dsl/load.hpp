// From text to schedule definitions: parses a file and those it uses, and resolves their names.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/kind.hpp"
#include "dsl/source.hpp"

namespace tutti::dsl {

struct Module;
struct Routine;

struct ParameterInfo {
  std::string name;
  std::string default_text;
};

/// One schedule as written. It keeps its text and code alive, is immutable, and may be shared by threads.
struct Definition {
  Kind kind = Kind::barrier;
  std::string name;
  std::string summary;  ///< The first sentence of the comment above it.
  std::vector<ParameterInfo> parameters;
  std::vector<std::string> restrictions;  ///< Each `require`: its message, or else its condition.
  bool reads_hosts = false;               ///< It, or something it calls, asks where ranks run.
  bool reads_levels = false;              ///< It asks about more than hosts, as with `sockets()`.
  std::uint64_t fingerprint = 0;  ///< Of its name and all loaded text; paths and line ends don't count.
  const Location* where = nullptr;
  std::vector<const Source*> sources;  ///< Its own file first, then every file loaded through `use`.

  std::shared_ptr<const Module> module;
  const Routine* body = nullptr;
};

/// Gives the text of a file of the built-in library, such as "trees.tutti".
using Library = std::function<std::optional<std::string_view>(std::string_view path)>;

/// The schedules in a file, in order. Throws `Error` for a fault in the text, and `std::system_error`
/// if the file can't be read.
std::vector<Definition> load_file(const std::string& path, const Library& library);

/// The same for text in memory, whose `use` lines see only `library`.
std::vector<Definition> load_text(Source source, const Library& library);

/// A function of no arguments that gives the value of an expression, which may read only `size` and
/// built-ins. Throws `Error`.
std::shared_ptr<const Routine> load_constant(Source source);

}  // namespace tutti::dsl
