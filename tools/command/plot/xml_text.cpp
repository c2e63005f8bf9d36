#include "tools/command/plot/xml_text.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/text.hpp"

namespace tutti::plot {

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = dsl::first_character(text);
    if (bytes == 0 || (code < ' ' && code != '\n') || code == 0xFFFE || code == 0xFFFF) {
      result += "\uFFFD";
    } else if (code == '&' || code == '<' || code == '>') {
      result += fmt::format("&#{};", static_cast<int>(code));
    } else {
      result += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return result;
}

}  // namespace tutti::plot
