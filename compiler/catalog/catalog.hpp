// The built-in library of schedules, and finding a schedule by the word that a user gives for it.
// Any thread may call these functions.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "dsl/load.hpp"

namespace tutti::catalog {

/// A word names no schedule, or several where one is needed. The message says what would do instead.
class NotFound : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// The built-in files, for `use` lines.
const dsl::Library& library();

/// Every built-in schedule as KIND/NAME, such as "allreduce/ring", in the order of `dsl::Kind` and by name.
const std::vector<std::string>& builtin_names();

/// Parsed on first use and kept until the process ends. Never looks at the file system.
const dsl::Definition& builtin(const std::string& name);

/// The schedules that `word` names: all in a file, one as FILE:NAME or FILE:KIND/NAME, or a built-in.
/// A file is read anew each time. Throws `NotFound`, and what `dsl::load_file` throws.
std::vector<dsl::Definition> find_all(const std::string& word);

/// The same, where `word` must name exactly one.
dsl::Definition find(const std::string& word);

/// KIND/NAME.
std::string full_name(const dsl::Definition& definition);

}  // namespace tutti::catalog
