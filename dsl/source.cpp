#include "dsl/source.hpp"

#include <string_view>

#include "dsl/text.hpp"

namespace tutti::dsl {

std::string line_text(const Location& where) {
  if (where.source == nullptr) return {};
  std::string_view rest = where.source->text;
  for (std::uint32_t line = 1; line < where.line; ++line) {
    const std::size_t end = rest.find('\n');
    if (end == std::string_view::npos) return {};
    rest.remove_prefix(end + 1);
  }
  rest = rest.substr(0, rest.find('\n'));

  std::string text;
  while (!rest.empty()) {
    const auto [code, bytes] = first_character(rest);
    const bool control = (code < U' ' && code != U'\t') || (code >= 0x7F && code < 0xA0);
    text += control ? "\uFFFD" : rest.substr(0, bytes);
    rest.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return text;
}

}  // namespace tutti::dsl
