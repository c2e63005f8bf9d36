#include "dsl/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "dsl/diagnostic.hpp"

namespace tutti::dsl {
namespace {

using namespace std::string_view_literals;

/// A character that word processors and papers put in place of one of ours.
struct Lookalike {
  char32_t first;
  char32_t last;
  std::string_view name;
  std::string_view remedy;
};

constexpr auto lookalikes = std::to_array<Lookalike>({
    {0x00A0, 0x00A0, "a no-break space", "type a plain space"},
    {0x202F, 0x202F, "a narrow no-break space", "type a plain space"},
    {0x2000, 0x200A, "a typographic space", "type a plain space"},
    {0x3000, 0x3000, "an ideographic space", "type a plain space"},
    {0x200B, 0x200F, "an invisible zero-width character", "delete it"},
    {0x00AD, 0x00AD, "an invisible soft hyphen", "delete it"},
    {0xFEFF, 0xFEFF, "a byte-order mark inside the file", "delete it"},
    {0x2028, 0x2029, "a Unicode line separator", "type a plain line end"},
    {0x2018, 0x201F, "a curly quote", "type a straight `\"`"},
    {0x2212, 0x2212, "a Unicode minus sign", "type `-`"},
    {0x2010, 0x2015, "a typographic dash", "type `-` for minus"},
    {0x00D7, 0x00D7, "a multiplication sign", "type `*`"},
    {0x2217, 0x2217, "an asterisk operator", "type `*`"},
    {0x2026, 0x2026, "an ellipsis", "type `..`"},
    {0x2260, 0x2260, "a not-equal sign", "type `!=`"},
    {0x2264, 0x2264, "a less-or-equal sign", "type `<=`"},
    {0x2265, 0x2265, "a greater-or-equal sign", "type `>=`"},
    {0x0000, 0x001F, "a control character", "delete it"},
    {0x007F, 0x009F, "a control character", "delete it"},
});

/// The name of the encoding if it is one of 16- or 32-bit units, told by its mark or by its zero bytes.
std::string_view wide_encoding(std::string_view text) {
  if (text.starts_with("\xFF\xFE\0\0"sv) || text.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return "UTF-16";
  if (text.size() < 4) return {};
  const auto zero = [&](std::size_t i) { return text[i] == '\0'; };
  return zero(0) == zero(2) && zero(1) == zero(3) && zero(0) != zero(1) ? "UTF-16" : "";
}

void unify_line_ends(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] == '\n') continue;
    text[kept++] = text[i] == '\r' ? '\n' : text[i];
  }
  text.resize(kept);
}

}  // namespace

Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if (starts_character(byte)) return {};
    code = (code << 6U) | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> least_of_length{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < least_of_length[bytes] || code > 0x10FFFF || surrogate) return {};
  return {code, bytes};
}

std::string describe_lookalike(char32_t code) {
  for (const Lookalike& lookalike : lookalikes) {
    if (code >= lookalike.first && code <= lookalike.last) {
      return fmt::format("this is {} (U+{:04X}); {}", lookalike.name, static_cast<std::uint32_t>(code),
                         lookalike.remedy);
    }
  }
  return {};
}

void normalize(Source& source) {
  if (const std::string_view encoding = wide_encoding(source.text); !encoding.empty()) {
    source.text.clear();
    throw Error(Code::syntax, {&source, 1, 1}, fmt::format("this file is {}; save it as UTF-8", encoding));
  }
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (source.text.starts_with(byte_order_mark)) source.text.erase(0, byte_order_mark.size());
  unify_line_ends(source.text);

  for (std::string_view rest = source.text; !rest.empty();) {
    const Character character = first_character(rest);
    if (character.code == 0) {
      throw Error(Code::syntax, Locator(source).at(&rest.front()),
                  character.bytes == 1
                      ? "a NUL byte: this is not a text file"
                      : fmt::format("byte 0x{:02X} is not valid UTF-8; if the file is in Latin-1 or another "
                                    "encoding, save it as UTF-8",
                                    static_cast<unsigned char>(rest[0])));
    }
    rest.remove_prefix(character.bytes);
  }
}

Location Locator::at(const char* byte) {
  const std::string& text = where_.source->text;
  const auto target = static_cast<std::size_t>(byte - text.data());
  if (target < offset_) *this = Locator(*where_.source);
  for (; offset_ < target; ++offset_) {
    if (text[offset_] == '\n') {
      ++where_.line;
      where_.column = 1;
    } else if (starts_character(text[offset_])) {
      ++where_.column;
    }
  }
  return where_;
}

std::string LineReader::text_at(const Location& where) {
  if (where.source == nullptr) return {};
  if (where.source != source_ || where.line < line_ / 2) *this = {};
  source_ = where.source;
  const std::string_view all = source_->text;
  for (; line_ > std::max(where.line, 1U); --line_) start_ = all.substr(0, start_ - 1).rfind('\n') + 1;
  for (; line_ < where.line; ++line_) {
    const std::size_t end = all.find('\n', start_);
    if (end == std::string_view::npos) return {};
    start_ = end + 1;
  }

  std::string text;
  for (std::string_view rest = all.substr(start_, all.find('\n', start_) - start_); !rest.empty();) {
    const auto [code, bytes] = first_character(rest);
    const bool control = (code < U' ' && code != U'\t') || (code >= 0x7F && code < 0xA0);
    text += control ? "\uFFFD" : rest.substr(0, bytes);
    rest.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return text;
}

}  // namespace tutti::dsl
