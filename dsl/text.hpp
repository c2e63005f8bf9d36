// Characters: the encoding of a file, and where in it a byte stands.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "dsl/source.hpp"

namespace tutti::dsl {

struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;  ///< 0 if the text does not start with valid UTF-8.
};

Character first_character(std::string_view text);

/// Whether this byte of UTF-8 starts a character.
constexpr bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80U; }

/// What a character is and what to type instead, if it is one that pasting brings along; else nothing.
std::string describe_lookalike(char32_t code);

/// Drops a byte-order mark and makes every line end "\n". Throws `Error` unless the text is UTF-8.
void normalize(Source& source);

/// Finds the locations of bytes in a normalized text, in linear time if they are asked for in order.
class Locator {
 public:
  explicit Locator(const Source& source) : where_{&source, 1, 1} {}
  Location at(const char* byte);

 private:
  Location where_;
  std::size_t offset_ = 0;
};

/// Gives what `line_text` does, in a time that follows the distance from the line that it gave last.
class LineReader {
 public:
  std::string text_at(const Location& where);

 private:
  const Source* source_ = nullptr;
  std::uint32_t line_ = 1;
  std::size_t start_ = 0;  ///< Of that line.
};

}  // namespace tutti::dsl
