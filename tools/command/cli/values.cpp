#include "tools/command/cli/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <set>

#include "compiler/catalog/catalog.hpp"
#include "dsl/diagnostic.hpp"
#include "dsl/suggest.hpp"
#include "runtime/base/text.hpp"
#include "tools/command/cli/command.hpp"

namespace tutti::cli {
namespace {

using runtime::trimmed;

/// The two ends of "A..B", or a single value twice.
template <class Parse>
auto parse_range(std::string_view option, std::string_view text, Parse parse) {
  const std::size_t dots = text.find("..");
  const auto first = parse(text.substr(0, dots));
  const auto last = dots == std::string_view::npos ? first : parse(text.substr(dots + 2));
  if (last < first) throw UsageError(fmt::format("{}: the range `{}` ends before it starts", option, text));
  return std::pair(first, last);
}

template <class Find>
auto found_or_usage_error(Find find, const std::string& word) {
  try {
    return find(word);
  } catch (const catalog::NotFound& error) {
    throw UsageError(error.what());
  } catch (const dsl::Error&) {
    if (!word.ends_with(".xml")) throw;
    throw UsageError(fmt::format("{} is no schedule; `tutti import` turns MSCCL's XML into one", word));
  }
}

}  // namespace

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> items;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    items.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return items;
}

std::int64_t parse_integer(std::string_view option, std::string_view text, std::int64_t lowest,
                           std::int64_t highest) {
  text = trimmed(text);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < lowest || value > highest) {
    throw UsageError(
        fmt::format("{}: `{}` is not a whole number from {} to {}", option, text, lowest, highest));
  }
  return value;
}

std::vector<int> parse_ranks(std::string_view text, int highest) {
  const auto parse_size = [&](std::string_view size) { return parse_integer("--ranks", size, 1, highest); };
  std::set<int> sizes;
  for (const std::string_view item : split_at_commas(text)) {
    const auto [first, last] = parse_range("--ranks", item, parse_size);
    for (std::int64_t size = first; size <= last; ++size) {
      sizes.insert(static_cast<int>(size));
      if (sizes.size() > max_group_sizes) {
        throw UsageError(fmt::format("--ranks: `{}` is more than {} group sizes", text, max_group_sizes));
      }
    }
  }
  return {sizes.begin(), sizes.end()};
}

std::uint64_t parse_bytes(std::string_view option, std::string_view text) {
  text = trimmed(text);
  const std::optional<std::uint64_t> bytes = runtime::parse_bytes(text);
  if (bytes && *bytes <= max_bytes) return *bytes;
  throw UsageError(
      fmt::format("{}: `{}` is not a size such as 4096, 4K, 16MiB or 1G, up to the limit of {} TiB", option,
                  text, max_bytes >> 40));
}

std::vector<std::uint64_t> parse_byte_list(std::string_view option, std::string_view text) {
  const auto parse_size = [&](std::string_view size) { return parse_bytes(option, size); };
  std::vector<std::uint64_t> sizes;
  for (const std::string_view item : split_at_commas(text)) {
    const auto [first, last] = parse_range(option, item, parse_size);
    for (std::uint64_t size = first; size < last; size = std::max(size + 1, size * 2)) sizes.push_back(size);
    sizes.push_back(last);
  }
  return sizes;
}

compiler::Parameters parse_parameters(const std::vector<std::string>& assignments, std::string_view option) {
  compiler::Parameters parameters;
  for (const std::string_view assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    const std::string_view name = trimmed(assignment.substr(0, equals));
    const std::string_view value =
        equals == std::string_view::npos ? "" : trimmed(assignment.substr(equals + 1));
    if (name.empty() || value.empty()) {
      throw UsageError(fmt::format("{}: `{}` is not NAME=VALUE, such as radix=4", option, assignment));
    }
    if (!parameters.emplace(name, value).second)
      throw UsageError(fmt::format("{}: `{}` is set twice", option, name));
  }
  return parameters;
}

std::size_t parse_choice(std::string_view option, std::string_view text,
                         const std::vector<std::string>& choices) {
  const auto choice = std::ranges::find(choices, text);
  if (choice != choices.end()) return choice - choices.begin();
  throw UsageError(fmt::format("{}: `{}` is not one of {}{}", option, text, fmt::join(choices, ", "),
                               dsl::did_you_mean(text, choices)));
}

dsl::Kind parse_kind(std::string_view option, std::string_view text) {
  std::vector<std::string> names;
  names.reserve(dsl::kind_traits.size());
  for (const dsl::KindTraits& kind : dsl::kind_traits) names.emplace_back(kind.name);
  return static_cast<dsl::Kind>(parse_choice(option, text, names));
}

std::vector<dsl::Definition> find_schedules(const std::string& word) {
  return found_or_usage_error(catalog::find_all, word);
}

dsl::Definition find_schedule(const std::string& word) { return found_or_usage_error(catalog::find, word); }

}  // namespace tutti::cli
