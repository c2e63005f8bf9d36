#include "compiler/catalog/catalog.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <map>
#include <mutex>

#include "compiler/base/process_mutex.hpp"
#include "dsl/suggest.hpp"

namespace tutti::catalog {

/// Generated from the .tutti files in schedules/.
std::map<std::string_view, std::string_view> embedded_files();

namespace {

compiler::ProcessMutex loaded_mutex;

constexpr std::string_view extension = ".tutti";

/// No static here is ever destroyed: a collective may still be called from an exit handler or another thread,
/// and `exit` may have interrupted the allocator.
const std::map<std::string_view, std::string_view>& files() {
  static const auto& all = *new auto(embedded_files());
  return all;
}

bool is_builtin(const std::string& word) { return std::ranges::count(builtin_names(), word) != 0; }

/// A path that can't be examined counts too, so that reading it reports the real cause.
bool is_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) return !S_ISDIR(status.st_mode);
  return errno == EACCES || errno == ELOOP;
}

std::string advice_on_builtins(const std::string& word) {
  const std::string kind = word.substr(0, word.find('/')) + '/';
  std::vector<std::string> related;
  std::ranges::copy_if(builtin_names(), std::back_inserter(related), [&](const std::string& name) {
    return name.starts_with(kind) || name.ends_with('/' + word);
  });
  // A bare kind or name is no misspelling: all that have it are equally likely.
  if (related.empty() || word.find('/') != std::string::npos) {
    if (std::string close = dsl::did_you_mean(word, builtin_names()); !close.empty()) return close;
  }
  if (related.empty()) return "; `tutti list` shows the built-in ones";
  return fmt::format("; did you mean {}{}?", related.size() > 1 ? "one of " : "", fmt::join(related, ", "));
}

std::vector<std::string> names_of(const std::vector<dsl::Definition>& definitions) {
  std::vector<std::string> names;
  names.reserve(definitions.size());
  for (const dsl::Definition& definition : definitions) {
    const bool shared = std::ranges::count(definitions, definition.name, &dsl::Definition::name) > 1;
    names.push_back(shared ? full_name(definition) : definition.name);
  }
  return names;
}

std::vector<dsl::Definition> find_in_file(const std::string& path, const std::string& name) {
  std::vector<dsl::Definition> definitions = dsl::load_file(path, library());
  const std::vector<std::string> names = names_of(definitions);
  std::erase_if(definitions,
                [&](const dsl::Definition& other) { return other.name != name && full_name(other) != name; });
  if (!definitions.empty()) return definitions;
  std::string advice = dsl::did_you_mean(name, names);
  if (advice.empty() && !names.empty()) advice = fmt::format("; it has {}", fmt::join(names, ", "));
  throw NotFound(fmt::format("{} has no schedule `{}`{}", path, name, advice));
}

}  // namespace

const dsl::Library& library() {
  static const auto& lookup = *new dsl::Library([](std::string_view path) -> std::optional<std::string_view> {
    const auto file = files().find(path);
    if (file == files().end()) return std::nullopt;
    return file->second;
  });
  return lookup;
}

const std::vector<std::string>& builtin_names() {
  static const auto& all = *new auto([] {
    std::vector<std::string> names;
    for (const dsl::KindTraits& kind : dsl::kind_traits) {
      const std::string folder = std::string(kind.name) + '/';
      for (const auto& [path, text] : files()) {
        if (path.starts_with(folder)) names.emplace_back(path.substr(0, path.size() - extension.size()));
      }
    }
    return names;
  }());
  return all;
}

const dsl::Definition& builtin(const std::string& name) {
  static auto& loaded = *new std::map<std::string, dsl::Definition>;
  const std::scoped_lock lock(loaded_mutex);
  if (const auto known = loaded.find(name); known != loaded.end()) return known->second;
  if (!is_builtin(name)) {
    throw NotFound(fmt::format("there is no built-in schedule `{}`{}", name, advice_on_builtins(name)));
  }
  const std::string_view text = files().at(name + std::string(extension));
  return loaded.emplace(name, dsl::load_text({name, std::string(text)}, library()).at(0)).first->second;
}

std::vector<dsl::Definition> find_all(const std::string& word) {
  if (is_builtin(word)) return {builtin(word)};
  if (is_file(word)) return dsl::load_file(word, library());
  const std::size_t colon = word.rfind(':');
  if (colon != std::string::npos && is_file(word.substr(0, colon))) {
    return find_in_file(word.substr(0, colon), word.substr(colon + 1));
  }
  throw NotFound(
      fmt::format("`{}` is neither a file nor a built-in schedule{}", word, advice_on_builtins(word)));
}

dsl::Definition find(const std::string& word) {
  std::vector<dsl::Definition> definitions = find_all(word);
  if (definitions.empty()) throw NotFound(fmt::format("{} defines no schedule", word));
  if (definitions.size() > 1) {
    throw NotFound(fmt::format("{} holds {} schedules; pick one as FILE:NAME, with NAME one of {}", word,
                               definitions.size(), fmt::join(names_of(definitions), ", ")));
  }
  return std::move(definitions.front());
}

std::string full_name(const dsl::Definition& definition) {
  return fmt::format("{}/{}", dsl::traits(definition.kind).name, definition.name);
}

}  // namespace tutti::catalog
