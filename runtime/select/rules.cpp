#include "runtime/select/rules.hpp"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "compiler/base/hash.hpp"
#include "runtime/base/text.hpp"

namespace tutti::api {

/// Generated from rules.toml.
std::map<std::string_view, std::string_view> embedded_rules();

namespace {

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
  add(condition.size.least != 0, "min_size", condition.size.least);
  add(condition.size.most != Bounds::unbounded, "max_size", condition.size.most);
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

}  // namespace

bool Condition::matches(const Query& query, const Placement& placement) const {
  const auto ranks = static_cast<std::uint64_t>(placement.size);
  return (query.bytes ? bytes.contain(*query.bytes) : bytes == Bounds{}) && size.contain(ranks) &&
         agrees(power_of_two, std::has_single_bit(ranks)) && agrees(one_host, placement.hosts.empty()) &&
         agrees(crowded, placement.crowded) && agrees(uneven, query.needs.uneven);
}

const Rules& built_in_rules() {
  // Never destroyed: a collective may still be called from an exit handler.
  static const Rules& rules =
      *new Rules(parse_rules({"built-in rules.toml", std::string{embedded_rules().at("rules.toml")}}, {}));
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
                        quoted(dsl::traits(rule.algorithm->definition.kind).name), to_toml(rule.condition),
                        quoted(rule.schedule), to_toml(rule.algorithm->parameters));
  }
  return text;
}

std::uint64_t identity_of(const Rules& rules) {
  compiler::Hash hash;
  for (const Rule& rule : rules) hash.add(to_toml(rule.condition)).add(rule.algorithm->identity);
  return hash.value();
}

}  // namespace tutti::api
