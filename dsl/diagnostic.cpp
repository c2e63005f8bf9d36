#include "dsl/diagnostic.hpp"

#include <fmt/core.h>

#include <array>
#include <utility>

#include "dsl/text.hpp"

namespace tutti::dsl {
namespace {

/// A line is shown up to this many characters either side of the caret.
constexpr std::uint32_t shown_columns = 120;

/// The source line and a caret. The caret's line repeats the tabs, so they agree at any tab width.
std::string excerpt(const Remark& remark) {
  const std::uint32_t first = remark.column > shown_columns ? remark.column - shown_columns : 1;
  std::string line = first > 1 ? "..." : "";
  std::string indent(line.size(), ' ');
  std::uint32_t column = 0;
  for (const char byte : remark.source_line) {
    if (starts_character(byte)) ++column;
    if (column < first) continue;
    if (column > remark.column + shown_columns) {
      line += "...";
      break;
    }
    line += byte;
    if (starts_character(byte) && column < remark.column) indent += byte == '\t' ? '\t' : ' ';
  }
  return fmt::format("{:>5} | {}\n      | {}^\n", remark.line, line, indent);
}

std::string render_remark(const Remark& remark, std::string_view label) {
  if (remark.line == 0) return fmt::format("{}: {}\n", label, remark.message);
  return fmt::format("{}:{}:{}: {}: {}\n{}", remark.file, remark.line, remark.column, label, remark.message,
                     remark.source_line.empty() ? "" : excerpt(remark));
}

}  // namespace

std::string_view code_name(Code code) {
  constexpr std::array<std::string_view, 12> names{"syntax",        "name",      "type",     "range",
                                                   "assert",        "limit",     "mismatch", "race",
                                                   "uninitialized", "unmatched", "deadlock", "wrong-result"};
  return names.at(static_cast<std::size_t>(code));
}

Remark remark_at(const Location& where, std::string message) {
  return {where.source != nullptr ? where.source->name : "", where.line, where.column, line_text(where),
          std::move(message)};
}

std::string render(const Diagnostic& diagnostic) {
  std::string text = render_remark(diagnostic.remark, fmt::format("error[{}]", code_name(diagnostic.code)));
  for (const Remark& note : diagnostic.notes) text += render_remark(note, "note");
  return text;
}

Error::Error(Diagnostic diagnostic) : diagnostic_(std::move(diagnostic)), rendered_(render(diagnostic_)) {}

Error::Error(Code code, const Location& where, std::string message)
    : Error(Diagnostic{code, remark_at(where, std::move(message)), {}}) {}

}  // namespace tutti::dsl
