#include "runtime/select/algorithm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <system_error>
#include <tutti/error.hpp>

#include "compiler/base/hash.hpp"
#include "compiler/base/process_mutex.hpp"
#include "compiler/catalog/catalog.hpp"
#include "dsl/diagnostic.hpp"
#include "dsl/suggest.hpp"
#include "runtime/base/text.hpp"

namespace tutti::api {
namespace {

compiler::ProcessMutex texts_mutex;

using compiler::Parameters;

bool is_built_in_name(const std::string& word) {
  return std::ranges::count(catalog::builtin_names(), word) != 0;
}

bool has_parameter(const dsl::Definition& definition, const std::string& name) {
  return std::ranges::count(definition.parameters, name, &dsl::ParameterInfo::name) != 0;
}

/// A value is only parsed here, since it may depend on the group's size.
void check_parameter(const dsl::Definition& definition, const std::string& name, const std::string& value) {
  if (!has_parameter(definition, name)) {
    std::vector<std::string> names;
    names.reserve(definition.parameters.size());
    for (const dsl::ParameterInfo& parameter : definition.parameters) names.push_back(parameter.name);
    throw Error(Cause::argument, fmt::format("{} has no parameter `{}`{}", catalog::full_name(definition),
                                             name, dsl::did_you_mean(name, names)));
  }
  try {
    dsl::load_constant({name, value});
  } catch (const dsl::Error& error) {
    throw Error(Cause::argument,
                fmt::format("can't set `{}` to `{}`: {}", name, value, error.diagnostic().remark.message));
  }
}

std::string parameter_text(const dsl::Definition& definition, const Parameters& parameters) {
  std::string text;
  for (const dsl::ParameterInfo& parameter : definition.parameters) {
    const auto given = parameters.find(parameter.name);
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", parameter.name,
                        given == parameters.end() ? parameter.default_text : given->second);
  }
  return text;
}

/// Those that `definition` has, and those that none of `all` has, so that they are refused.
Parameters parameters_for(const dsl::Definition& definition, const std::vector<dsl::Definition>& all,
                          Parameters parameters) {
  std::erase_if(parameters, [&](const auto& parameter) {
    const auto has_it = [&](const dsl::Definition& other) { return has_parameter(other, parameter.first); };
    return !has_it(definition) && std::ranges::any_of(all, has_it);
  });
  return parameters;
}

}  // namespace

SharedAlgorithm make_algorithm(dsl::Definition definition, Parameters parameters,
                               const tutti_compiled* compiled) {
  for (const auto& [name, value] : parameters) check_parameter(definition, name, value);
  const std::string name = catalog::full_name(definition);
  const std::string values = parameter_text(definition, parameters);
  const bool built_in =
      is_built_in_name(name) && catalog::builtin(name).fingerprint == definition.fingerprint;
  const std::uint64_t identity = compiler::Hash{}.add(name).add(definition.fingerprint).add(values).value();
  return std::make_shared<const Algorithm>(Algorithm{std::move(definition), std::move(parameters), built_in,
                                                     intern(name), intern(values), identity, compiled});
}

std::vector<dsl::Definition> find_definitions(const std::string& word, const std::string& folder) try {
  // A misspelt built-in gets better advice as it stands than as a path.
  const bool names_a_kind = dsl::kind_named(word.substr(0, word.find('/'))) && word.find('.') == word.npos;
  const bool as_it_stands = folder.empty() || word.starts_with('/') || names_a_kind;
  std::vector<dsl::Definition> definitions = catalog::find_all(as_it_stands ? word : folder + '/' + word);
  if (definitions.empty()) throw Error(Cause::schedule, fmt::format("{} defines no schedule", word));
  return definitions;
} catch (...) {
  rethrow_as_error();
}

std::vector<std::string_view> split_outside_brackets(std::string_view list) {
  std::vector<std::string_view> items;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    if (i == list.size() || (list[i] == ',' && depth <= 0)) {
      const std::string_view item = runtime::trimmed(list.substr(start, i - start));
      if (!item.empty()) items.push_back(item);
      start = i + 1;
    } else if (list[i] == '[' || list[i] == '(') {
      ++depth;
    } else if (list[i] == ']' || list[i] == ')') {
      --depth;
    }
  }
  return items;
}

Parameters take_parameters(std::string_view& item) {
  Parameters parameters;
  for (std::size_t colon = item.rfind(':'); colon != std::string_view::npos; colon = item.rfind(':')) {
    const std::size_t equals = item.find('=', colon);
    const bool is_part_of_path = item.find('/', colon) < equals || item.ends_with(".tutti");
    if (equals == std::string_view::npos || is_part_of_path) break;
    const std::string_view name = runtime::trimmed(item.substr(colon + 1, equals - colon - 1));
    if (!parameters.emplace(name, runtime::trimmed(item.substr(equals + 1))).second)
      throw Error(Cause::argument, fmt::format("`{}` is set twice", name));
    item = runtime::trimmed(item.substr(0, colon));
  }
  return parameters;
}

std::vector<SharedAlgorithm> algorithms_in_list(std::string_view list) {
  std::vector<SharedAlgorithm> algorithms;
  for (std::string_view item : split_outside_brackets(list)) {
    const Parameters parameters = take_parameters(item);
    const std::vector<dsl::Definition> definitions = find_definitions(std::string{item});
    for (const dsl::Definition& definition : definitions) {
      for (const SharedAlgorithm& earlier : algorithms) {
        if (earlier->definition.kind != definition.kind) continue;
        throw Error(Cause::argument,
                    fmt::format("{} and {} are of one kind; name only one, as FILE:NAME if they share a file",
                                earlier->name, catalog::full_name(definition)));
      }
      algorithms.push_back(make_algorithm(definition, parameters_for(definition, definitions, parameters)));
    }
  }
  return algorithms;
}

std::string_view intern(std::string_view text) {
  static auto& texts = *new std::set<std::string, std::less<>>;
  const std::lock_guard lock(texts_mutex);
  const auto found = texts.find(text);
  return found == texts.end() ? *texts.emplace(text).first : *found;
}

void rethrow_as_error(std::string_view context) {
  const auto error = [&](Cause cause, const char* what) { return Error(cause, std::string{context} + what); };
  try {
    throw;
  } catch (const Error& cause) {
    throw error(cause.cause(), cause.what());
  } catch (const dsl::Error& cause) {
    throw error(Cause::schedule, cause.what());
  } catch (const std::bad_alloc&) {
    throw error(Cause::resource, "out of memory");
  } catch (const std::exception& cause) {
    throw error(Cause::argument, cause.what());
  }
}

}  // namespace tutti::api
