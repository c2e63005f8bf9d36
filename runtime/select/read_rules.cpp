// Reads rules files. This is the one source file that includes toml++.
#include <fcntl.h>
#include <fmt/format.h>
#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <tutti/error.hpp>

#include "dsl/diagnostic.hpp"
#include "dsl/suggest.hpp"
#include "dsl/text.hpp"
#include "runtime/base/system.hpp"
#include "runtime/base/text.hpp"
#include "runtime/select/rules.hpp"

namespace tutti::api {
namespace {

constexpr std::size_t longest_file = 4 << 20;

using Words = std::vector<std::string>;

std::string advice(std::string_view word, const Words& words) {
  const std::string close = dsl::did_you_mean(word, words);
  return close.empty() ? fmt::format("; it must be one of {}", fmt::join(words, ", ")) : close;
}

/// Describes the first character before any comment that only looks like one of TOML's; else nothing.
std::string first_lookalike(std::string_view line) {
  line = line.substr(0, line.find('#'));
  for (; !line.empty(); line.remove_prefix(1)) {
    const auto [code, bytes] = dsl::first_character(line);
    if (std::string message = dsl::describe_lookalike(code); bytes > 1 && !message.empty()) return message;
  }
  return {};
}

class Reader {
 public:
  Reader(dsl::Source source, std::string folder, Loading loading)
      : source_(std::move(source)), folder_(std::move(folder)), loading_(loading) {}

  Rules read() {
    const toml::table file = parse();
    check_format(file);
    check_keys(file, {"format", "rule"});
    Rules rules;
    const toml::node* list = file.get("rule");
    if (list == nullptr) return rules;
    if (!list->is_array()) fail(*list, "each rule must start with [[rule]], in double brackets");
    for (const toml::node& rule : *list->as_array()) {
      if (!rule.is_table()) fail(rule, "each rule must be a table that starts with [[rule]]");
      rules.push_back(read_rule(*rule.as_table()));
    }
    return rules;
  }

 private:
  [[nodiscard]] std::string place(std::uint32_t line) const {
    return fmt::format("{}:{}", source_.name, std::max(line, 1U));
  }

  [[noreturn]] void fail(std::uint32_t line, std::string_view message) const {
    throw Error(Cause::argument, fmt::format("{}: {}", place(line), message));
  }

  [[noreturn]] void fail(const toml::node& at, std::string_view message) const {
    fail(at.source().begin.line, message);
  }

  toml::table parse() try {
    dsl::normalize(source_);
    return toml::parse(source_.text);
  } catch (const dsl::Error& error) {
    fail(error.diagnostic().remark.line, error.diagnostic().remark.message);
  } catch (const toml::parse_error& error) {
    const std::uint32_t line = std::max(error.source().begin.line, 1U);
    const std::string text = dsl::line_text({&source_, line, 1});
    const std::string pasted = first_lookalike(text);
    fail(line, fmt::format("{}\n  {}", pasted.empty() ? error.description() : pasted, text));
  }

  /// It comes first, since a newer format may have keys that this one lacks.
  void check_format(const toml::table& file) const {
    const toml::node* format = file.get("format");
    if (format == nullptr) fail(1, fmt::format("a rules file must start with `format = {}`", rules_format));
    const std::int64_t number = format->value_exact<std::int64_t>().value_or(0);
    if (number < 1) fail(*format, fmt::format("`format` takes a number, such as {}", rules_format));
    if (number > rules_format) {
      fail(*format,
           fmt::format("this file has format {}, which needs a newer Tutti; this one reads format {}", number,
                       rules_format));
    }
  }

  void check_keys(const toml::table& table, const Words& known) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) == 0)
        fail(key.source().begin.line, fmt::format("unknown key `{}`{}", key.str(), advice(key.str(), known)));
    }
  }

  template <class T>
  std::optional<T> get(const toml::table& rule, std::string_view key, std::string_view takes) const {
    const toml::node* node = rule.get(key);
    if (node == nullptr) return std::nullopt;
    if (!node->is<T>()) fail(*node, fmt::format("`{}` takes {}", key, takes));
    return node->value_exact<T>();
  }

  [[nodiscard]] std::optional<bool> flag(const toml::table& rule, std::string_view key) const {
    return get<bool>(rule, key, "true or false, without quotes");
  }

  /// The place of the key's value among `words`.
  [[nodiscard]] std::optional<std::size_t> choice(const toml::table& rule, std::string_view key,
                                                  const Words& words) const {
    const auto word = get<std::string>(rule, key, "a word in quotes");
    if (!word) return std::nullopt;
    const auto found = std::ranges::find(words, *word);
    if (found == words.end())
      fail(*rule.get(key), fmt::format("unknown {} `{}`{}", key, *word, advice(*word, words)));
    return found - words.begin();
  }

  [[nodiscard]] std::uint64_t amount(const toml::table& rule, const std::string& key,
                                     std::uint64_t otherwise) const {
    const toml::node* node = rule.get(key);
    if (node == nullptr) return otherwise;
    if (const auto number = node->value_exact<std::int64_t>(); number >= 0) return *number;
    if (const auto bytes = runtime::parse_bytes(node->value_exact<std::string>().value_or("")))
      return std::min(*bytes, Bounds::unbounded);
    const std::string pasted = first_lookalike(node->value_or(std::string_view{}));
    fail(*node, fmt::format("`{}` takes a number from 0 up, such as 4096 or \"4K\"{}{}", key,
                            pasted.empty() ? "" : "; ", pasted));
  }

  [[nodiscard]] Bounds bounds(const toml::table& rule, const std::string& name) const {
    const Bounds result{amount(rule, "min_" + name, 0), amount(rule, "max_" + name, Bounds::unbounded)};
    if (result.least > result.most)
      fail(*rule.get("min_" + name), fmt::format("`min_{0}` is above `max_{0}`, so nothing matches", name));
    return result;
  }

  [[nodiscard]] std::string constant(const toml::node& value) const {
    if (const auto number = value.value_exact<std::int64_t>()) return std::to_string(*number);
    if (const auto truth = value.value_exact<bool>()) return *truth ? "true" : "false";
    if (const auto text = value.value_exact<std::string>()) return *text;
    if (!value.is_array())
      fail(value, "a parameter takes a whole number, true, false, a list or an expression");
    Words elements;
    for (const toml::node& element : *value.as_array()) elements.push_back(constant(element));
    return fmt::format("[{}]", fmt::join(elements, ", "));
  }

  [[nodiscard]] compiler::Parameters parameters(const toml::table& rule) const {
    compiler::Parameters result;
    const toml::node* table = rule.get("parameters");
    if (table == nullptr) return result;
    if (!table->is_table()) fail(*table, "`parameters` takes a table, such as { radix = 4 }");
    for (const auto& [name, value] : *table->as_table()) result.emplace(name.str(), constant(value));
    return result;
  }

  [[nodiscard]] std::optional<dsl::Kind> kind(const toml::table& rule) const {
    if (!rule.contains("kind")) return std::nullopt;
    Words names;
    for (const dsl::KindTraits& traits : dsl::kind_traits) names.emplace_back(traits.name);
    const auto index = choice(rule, "kind", names);
    return index ? std::optional{static_cast<dsl::Kind>(*index)} : std::nullopt;
  }

  dsl::Definition definition(const std::string& word, std::optional<dsl::Kind> wanted) {
    if (!definitions_.contains(word)) definitions_.emplace(word, find_definitions(word, folder_));
    std::vector<dsl::Definition> found = definitions_.at(word);
    std::erase_if(found, [&](const dsl::Definition& other) { return wanted && other.kind != wanted; });
    if (found.size() == 1) return found.front();
    throw Error(Cause::argument,
                found.empty() ? fmt::format("{} has no schedule of kind {}", word, dsl::traits(*wanted).name)
                              : fmt::format("{} holds several schedules; pick one as FILE:NAME", word));
  }

  [[nodiscard]] Condition condition(const toml::table& rule) const {
    const auto placement = choice(rule, "placement", {"one_host", "several_hosts"});
    return {.bytes = bounds(rule, "bytes"),
            .size = bounds(rule, "size"),
            .hosts = bounds(rule, "hosts"),
            .ranks_per_host = bounds(rule, "ranks_per_host"),
            .power_of_two = flag(rule, "power_of_two"),
            .one_host = placement ? std::optional{*placement == 0} : std::nullopt,
            .crowded = flag(rule, "crowded"),
            .uneven = flag(rule, "uneven")};
  }

  /// Takes each ":NAME=VALUE" off `schedule`, and counts it as one of the rule's parameters.
  Recipe recipe(const toml::table& rule, std::string& schedule) {
    const std::optional<dsl::Kind> wanted = kind(rule);
    compiler::Parameters values = parameters(rule);
    const toml::node* blamed = rule.get("schedule");
    try {
      std::string_view word = schedule;
      for (const auto& [name, value] : take_parameters(word)) {
        if (!values.emplace(name, value).second)
          throw Error(Cause::argument, fmt::format("`{}` is set both here and in `parameters`", name));
      }
      schedule = std::string{word};
      if (loading_ == Loading::when_needed) return Recipe::of_built_in(schedule, std::move(values));
      dsl::Definition found = definition(schedule, wanted);
      if (rule.contains("parameters")) blamed = rule.get("parameters");
      return {std::move(found), std::move(values)};
    } catch (...) {
      rethrow_as_error(place(blamed->source().begin.line) + ": ");
    }
  }

  Rule read_rule(const toml::table& table) {
    check_keys(table, rule_keys_);
    const Condition when = condition(table);
    std::string schedule = get<std::string>(table, "schedule", "a name or a path in quotes").value_or("");
    if (schedule.empty()) fail(table, "this rule names no `schedule`");
    Recipe chosen = recipe(table, schedule);
    return {when, schedule, std::move(chosen), intern("the rule at " + place(table.source().begin.line))};
  }

  Words rule_keys_{
      "kind",      "schedule",  "parameters", "min_bytes",          "max_bytes",          "min_size",
      "max_size",  "min_hosts", "max_hosts",  "min_ranks_per_host", "max_ranks_per_host", "power_of_two",
      "placement", "crowded",   "uneven"};
  dsl::Source source_;
  std::string folder_;
  Loading loading_;
  std::map<std::string, std::vector<dsl::Definition>> definitions_;
};

std::string read_file(const std::string& path) {
  const runtime::Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text;
  std::array<char, 16 << 10> block{};
  while (text.size() <= longest_file) {
    const ssize_t count = file ? read(file.get(), block.data(), block.size()) : -1;
    if (count == 0) return text;
    if (count > 0) {
      text.append(block.data(), static_cast<std::size_t>(count));
    } else if (errno != EINTR || !file) {
      throw Error(Cause::argument,
                  fmt::format("can't read the rules file {}: {}", path, std::strerror(errno)));
    }
  }
  throw Error(Cause::argument,
              fmt::format("{} is longer than a rules file's limit of {} bytes", path, longest_file));
}

}  // namespace

Rules parse_rules(dsl::Source source, const std::string& folder, Loading loading) {
  return Reader(std::move(source), folder, loading).read();
}

Rules load_rules(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return parse_rules({path, read_file(path)},
                     slash == std::string::npos ? "" : path.substr(0, std::max<std::size_t>(slash, 1)));
}

}  // namespace tutti::api
