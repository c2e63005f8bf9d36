// The text of a schedule file, and places in it.
#pragma once

#include <cstdint>
#include <string>

namespace tutti::dsl {

struct Source {
  std::string name;  ///< The path as the user gave it, or a built-in's name.
  std::string text;
};

/// Lines and columns count from 1; a column counts characters, not bytes.
struct Location {
  const Source* source = nullptr;
  std::uint32_t line = 0;
  std::uint32_t column = 0;
};

/// The line that `where` is on, without its line end. Control characters and invalid bytes become U+FFFD.
std::string line_text(const Location& where);

}  // namespace tutti::dsl
