#include "runtime/base/text.hpp"

#include <cctype>
#include <charconv>

namespace tutti::runtime {

std::optional<std::int64_t> parse_integer(std::string_view text) {
  text = trimmed(text);
  const bool hexadecimal = text.starts_with("0x");
  if (hexadecimal) text.remove_prefix(2);
  std::int64_t value = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, hexadecimal ? 16 : 10);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<std::uint64_t> parse_bytes(std::string_view text) {
  text = trimmed(text);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{}) return std::nullopt;
  std::string unit{trimmed(text.substr(static_cast<std::size_t>(end - text.data())))};
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (unit.empty() || unit == "b") return value;
  const std::size_t power = std::string_view{"kmgt"}.find(unit[0]);
  const std::string_view rest = std::string_view{unit}.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "ib")) return std::nullopt;
  const std::size_t shift = 10 * (power + 1);
  if (value > ~std::uint64_t{0} >> shift) return std::nullopt;
  return value << shift;
}

std::string bytes_text(std::uint64_t bytes) {
  constexpr std::string_view units = "KMGT";
  std::size_t unit = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && unit < units.size(); ++unit) bytes /= 1024;
  return unit == 0 ? std::to_string(bytes) : std::to_string(bytes) + units[unit - 1];
}

}  // namespace tutti::runtime
