#include "compiler/backends/cpp/quote.hpp"

#include <fmt/core.h>

#include "compiler/base/trimmed.hpp"

namespace tutti::compiler {
namespace {

/// Octal, because a hexadecimal escape would swallow the digits after it.
std::string escaped(char c) { return fmt::format("\\{:03o}", static_cast<unsigned char>(c)); }

void append_inert(std::string& code, char c) {
  if (c < ' ' || c > '~') {
    code += escaped(c);
    return;
  }
  // Every trigraph starts with two question marks.
  if (c == '?' && code.ends_with('?')) code += '\\';
  code += c;
}

}  // namespace

std::string as_comment(std::string_view text) {
  std::string code;
  for (const char c : trimmed(text)) append_inert(code, c == '\t' ? ' ' : c);
  if (code.ends_with('\\')) code.replace(code.size() - 1, 1, escaped('\\'));
  return code;
}

std::string as_literal(std::string_view text, std::string_view between) {
  std::string code(1, '"');
  for (const char& c : text) {
    if (c == '\n') {
      code += &c == &text.back() ? "\\n" : fmt::format(R"(\n"{}")", between);
      continue;
    }
    if (c == '"' || c == '\\') code += '\\';
    append_inert(code, c);
  }
  return code + '"';
}

}  // namespace tutti::compiler
