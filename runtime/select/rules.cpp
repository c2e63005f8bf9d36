#include "runtime/select/rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "compiler/base/hash.hpp"
#include "compiler/base/process_mutex.hpp"
#include "runtime/base/text.hpp"

namespace tutti::api {

/// Generated from the rules files in schedules/.
std::map<std::string_view, std::string_view> embedded_rules();

namespace {

/// A `fork` must not find the built-in rules half read.
compiler::ProcessMutex reading_mutex;

bool agrees(std::optional<bool> wanted, bool fact) { return wanted.value_or(fact) == fact; }

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    const bool control = static_cast<unsigned char>(c) < ' ' || c == '\x7f';
    result += control ? fmt::format("\\u{:04X}", static_cast<int>(c)) : std::string(1, c);
  }
  return result + '"';
}

std::string bytes_value(std::uint64_t bytes) {
  const std::string text = runtime::bytes_text(bytes);
  return runtime::parse_integer(text) ? text : quoted(text);
}

std::string to_toml(const Condition& condition) {
  std::string text;
  const auto add = [&](bool present, std::string_view key, const auto& value) {
    if (present) text += fmt::format("{} = {}\n", key, value);
  };
  const auto add_bounds = [&](std::string_view name, Bounds bounds) {
    add(bounds.least != 0, fmt::format("min_{}", name), bounds.least);
    add(bounds.most != Bounds::unbounded, fmt::format("max_{}", name), bounds.most);
  };
  add_bounds("size", condition.size);
  add_bounds("hosts", condition.hosts);
  add_bounds("ranks_per_host", condition.ranks_per_host);
  add(condition.power_of_two.has_value(), "power_of_two", condition.power_of_two == true);
  add(condition.one_host.has_value(), "placement",
      quoted(condition.one_host == true ? "one_host" : "several_hosts"));
  add(condition.crowded.has_value(), "crowded", condition.crowded == true);
  add(condition.uneven.has_value(), "uneven", condition.uneven == true);
  add(condition.bytes.least != 0, "min_bytes", bytes_value(condition.bytes.least));
  add(condition.bytes.most != Bounds::unbounded, "max_bytes", bytes_value(condition.bytes.most));
  return text;
}

std::string to_toml(const compiler::Parameters& parameters) {
  std::vector<std::string> entries;
  for (const auto& [name, value] : parameters) {
    const auto number = runtime::parse_integer(value);
    entries.push_back(fmt::format("{} = {}", name, number ? std::to_string(*number) : quoted(value)));
  }
  return entries.empty() ? "" : fmt::format("parameters = {{ {} }}\n", fmt::join(entries, ", "));
}

/// Never destroyed: a collective may still be called from an exit handler.
const Rules& read_embedded(std::string_view file) {
  dsl::Source source{fmt::format("built-in {}", file), std::string{embedded_rules().at(file)}};
  return *new Rules(parse_rules(std::move(source), {}, Loading::when_needed));
}

}  // namespace

GroupFacts::GroupFacts(const Placement& placement)
    : size(static_cast<std::uint64_t>(placement.size)), ranks_per_host(size), crowded(placement.crowded) {
  if (placement.hosts.empty()) return;
  std::unordered_map<int, std::uint64_t> ranks_by_host;
  ranks_per_host = 0;
  for (const int host : placement.hosts) ranks_per_host = std::max(ranks_per_host, ++ranks_by_host[host]);
  hosts = ranks_by_host.size();
}

bool Condition::matches(const GroupFacts& group, bool is_uneven) const {
  return size.contain(group.size) && hosts.contain(group.hosts) &&
         ranks_per_host.contain(group.ranks_per_host) &&
         agrees(power_of_two, std::has_single_bit(group.size)) && agrees(one_host, group.hosts == 1) &&
         agrees(crowded, group.crowded) && agrees(uneven, is_uneven);
}

const Rules& built_in_rules() {
  const std::lock_guard lock(reading_mutex);
  static const Rules& rules = read_embedded("rules.toml");
  return rules;
}

const Rules& built_in_host_rules() {
  const std::lock_guard lock(reading_mutex);
  static const Rules& rules = read_embedded("host_rules.toml");
  return rules;
}

std::string to_toml(const Rules& rules, std::string_view comment) {
  std::string text;
  while (!comment.empty()) {
    const std::size_t end = std::min(comment.find_first_of("\r\n"), comment.size());
    text += fmt::format("# {}\n", comment.substr(0, end));
    comment.remove_prefix(std::min(end + 1, comment.size()));
  }
  text += fmt::format("format = {}\n", rules_format);
  for (const Rule& rule : rules) {
    text += fmt::format("\n[[rule]]\nkind = {}\n{}schedule = {}\n{}",
                        quoted(dsl::traits(rule.recipe.kind()).name), to_toml(rule.condition),
                        quoted(rule.schedule), to_toml(rule.recipe.parameters()));
  }
  return text;
}

std::uint64_t identity_of(const Rules& rules) {
  compiler::Hash hash;
  for (const Rule& rule : rules) hash.add(to_toml(rule.condition)).add(rule.recipe.identity());
  return hash.value();
}

}  // namespace tutti::api
