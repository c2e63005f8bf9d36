#include "dsl/syntax_error.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/kind.hpp"
#include "dsl/suggest.hpp"
#include "dsl/syntax.hpp"
#include "dsl/text.hpp"

namespace tutti::dsl {
namespace {

/// Spellings from other languages. The parser stops at their first or their second character.
constexpr auto habits = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"&&", "write `and`"},
    {"||", "write `or`"},
    {"//", "comments start with `#`, and `/` already rounds down"},
    {"/*", "comments start with `#`"},
    {"not in ", "write `not x in xs`"},
    {"+=", "write `x = x + y`"},
    {"-=", "write `x = x - y`"},
    {"*=", "write `x = x * y`"},
    {"/=", "write `x = x / y`"},
    {"'", "strings stand in double quotes"},
    {"!", "write `not`"},
});

std::string_view first_word(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size() && is_word_character(text[length])) ++length;
  return text.substr(0, length);
}

std::string_view last_word(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  std::size_t start = text.size();
  while (start > 0 && is_word_character(text[start - 1])) --start;
  return text.substr(start);
}

/// The message for a character that belongs only in comments and strings; else nothing.
std::string foreign_character(std::string_view rest) {
  const auto [code, bytes] = first_character(rest);
  if (bytes == 0 || (code < 0x7F && (code >= U' ' || is_space(rest[0])))) return {};
  if (std::string message = describe_lookalike(code); !message.empty()) return message;
  return fmt::format("`{}` (U+{:04X}) is not ASCII, so it may stand only in a comment or a string",
                     rest.substr(0, bytes), static_cast<std::uint32_t>(code));
}

std::string found(std::string_view rest) {
  if (rest.empty()) return "the end of the text";
  if (rest[0] == '\n') return "the end of the line";
  if (rest[0] == '"') return "a string";
  if (rest.starts_with("==")) return "`==`";
  const std::string_view word = first_word(rest);
  if (is_reserved(word)) return fmt::format("the reserved word `{}`", word);
  return fmt::format("`{}`", word.empty() ? rest.substr(0, 1) : word);
}

/// The words that could have stood where `wanted` is missing.
std::vector<std::string> fitting_words(std::string_view wanted) {
  if (wanted == expected::statement) return {reserved_words.begin(), reserved_words.end()};
  std::vector<std::string> words;
  if (wanted == expected::definition) {
    for (const KindTraits& kind : kind_traits) words.emplace_back(kind.name);
  }
  for (const std::string_view word : reserved_words) {
    if (wanted.find(fmt::format("`{}`", word)) != std::string_view::npos) words.emplace_back(word);
  }
  return words;
}

std::string advice(std::string_view text, std::size_t offset, std::string_view wanted) {
  const std::string_view rest = text.substr(offset);
  const std::string_view word = first_word(rest);
  const std::size_t after_word = std::min(rest.find_first_not_of(" \t", word.size()), rest.size());
  if (rest.starts_with("==") || rest.substr(after_word).starts_with("!=")) return {};
  for (const auto& [spelling, remedy] : habits) {
    const bool began_before = offset > 0 && text.substr(offset - 1).starts_with(spelling);
    if (began_before || rest.starts_with(spelling) || rest.substr(after_word).starts_with(spelling)) {
      return fmt::format("; {}", remedy);
    }
  }
  if (rest.starts_with('=')) {
    const std::string_view before = last_word(text.substr(0, offset));
    if (is_reserved(before)) return fmt::format("; `{}` is a reserved word, so it can't be a name", before);
    return text.substr(0, offset).ends_with("..") ? "; `a..b` leaves out b, so write `a..b + 1`"
                                                  : "; to compare, write `==`";
  }
  if (rest.starts_with('.')) return "; numbers are integers, and a range is written `a..b`";
  return is_reserved(word) ? "" : did_you_mean(word, fitting_words(wanted));
}

std::string message(std::string_view text, std::size_t offset, std::string_view wanted) {
  const std::string_view rest = text.substr(offset);
  if (std::string foreign = foreign_character(rest); !foreign.empty()) return foreign;
  const std::string_view word = first_word(rest);
  if (wanted == expected::name && is_reserved(word)) {
    return fmt::format("`{}` is a reserved word, so it can't be a name", word);
  }
  return fmt::format("expected {}, found {}{}", wanted, found(rest), advice(text, offset, wanted));
}

}  // namespace

Diagnostic syntax_error(const Source& source, const char* position, std::string_view wanted) {
  const std::string_view text = source.text;
  auto offset = static_cast<std::size_t>(position - text.data());
  // A foreign character that cuts a word short is the cause, whatever the parser made of the word.
  const std::size_t word_end = offset + first_word(text.substr(offset)).size();
  if (!foreign_character(text.substr(word_end)).empty()) offset = word_end;

  std::string words = message(text, offset, wanted);
  if (offset == text.size()) {
    while (offset > 0 && is_space(text[offset - 1])) --offset;
  }
  return {Code::syntax, remark_at(Locator(source).at(text.data() + offset), std::move(words)), {}};
}

}  // namespace tutti::dsl
