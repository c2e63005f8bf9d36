#include "compiler/import/place.hpp"

#include <algorithm>

namespace tutti::msccl {
namespace {

/// Empty in a file whose characters are wider than a byte.
std::string_view line_of(std::string_view text, std::uint32_t line) {
  if (text.find('\0') != std::string_view::npos) return {};
  for (; line > 1; --line) {
    const std::size_t end = text.find_first_of("\r\n");
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result{text};
  std::ranges::replace(result, '\t', ' ');
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

dsl::Remark remark_at(const Place& place, std::string message) {
  return {place.file->name, place.line, place.column, printable(line_of(place.file->text, place.line)),
          std::move(message)};
}

void fail(dsl::Code code, const Place& place, std::string message, std::vector<dsl::Remark> notes) {
  throw dsl::Error({code, remark_at(place, std::move(message)), std::move(notes)});
}

}  // namespace tutti::msccl
