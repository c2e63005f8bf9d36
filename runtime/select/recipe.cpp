#include "runtime/select/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <tutti/error.hpp>
#include <utility>

#include "compiler/base/hash.hpp"
#include "compiler/base/process_mutex.hpp"
#include "compiler/catalog/catalog.hpp"
#include "compiler/expand/constant.hpp"
#include "dsl/diagnostic.hpp"

namespace tutti::api {
namespace {

/// One for all recipes, since those of the built-in rules belong to the process.
compiler::ProcessMutex made_mutex;

using compiler::Parameters;

/// Parameters that follow the length closely take any number of values, so the algorithms kept are bounded.
constexpr std::size_t most_algorithms_kept = 256;

bool is_in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// The expression with `value` wherever it names `bytes`.
std::string with_bytes(std::string_view expression, std::string_view value) {
  std::string text;
  while (!expression.empty()) {
    const auto name_length =
        static_cast<std::size_t>(std::ranges::find_if_not(expression, is_in_name) - expression.begin());
    const std::string_view word = expression.substr(0, std::max<std::size_t>(name_length, 1));
    text += word == "bytes" ? value : word;
    expression.remove_prefix(word.size());
  }
  return text;
}

bool names_bytes(const Parameters::value_type& parameter) {
  return with_bytes(parameter.second, "") != parameter.second;
}

/// For checking alone. `size` is a name that any constant may read, so the expressions stay well formed.
Parameters without_bytes(Parameters parameters) {
  for (auto& [name, expression] : parameters) expression = with_bytes(expression, "size");
  return parameters;
}

Parameters values_for(Parameters parameters, std::uint64_t bytes, int size) {
  for (auto& parameter : parameters) {
    if (!names_bytes(parameter)) continue;
    auto& [name, expression] = parameter;
    try {
      expression = compiler::simplify_constant(with_bytes(expression, std::to_string(bytes)), size);
    } catch (const dsl::Error& error) {
      throw Error(Cause::argument, fmt::format("can't set `{}` to `{}` for a row of {} bytes: {}", name,
                                               expression, bytes, error.diagnostic().remark.message));
    }
  }
  return parameters;
}

}  // namespace

struct Recipe::State {
  Parameters parameters;
  std::optional<dsl::Definition> loaded;
  std::string built_in_name;  ///< Where nothing is loaded.
  std::map<Parameters, SharedAlgorithm> made;

  [[nodiscard]] const dsl::Definition& definition() const {
    return loaded ? *loaded : catalog::builtin(built_in_name);
  }
};

Recipe::Recipe(dsl::Kind kind, Parameters parameters)
    : kind_(kind),
      reads_bytes_(std::ranges::any_of(parameters, names_bytes)),
      state_(std::make_shared<State>()) {
  state_->parameters = std::move(parameters);
}

Recipe::Recipe(dsl::Definition definition, Parameters parameters)
    : Recipe(definition.kind, std::move(parameters)) {
  const SharedAlgorithm checked = make_algorithm(definition, without_bytes(state_->parameters));
  if (!reads_bytes_) state_->made.emplace(state_->parameters, checked);
  state_->loaded = std::move(definition);
}

Recipe Recipe::of_built_in(const std::string& name, Parameters parameters) {
  const std::optional<dsl::Kind> kind = dsl::kind_named(name.substr(0, name.find('/')));
  if (!kind) throw Error(Cause::argument, fmt::format("there is no built-in schedule `{}`", name));
  Recipe recipe(*kind, std::move(parameters));
  recipe.state_->built_in_name = name;
  return recipe;
}

const Parameters& Recipe::parameters() const { return state_->parameters; }

std::uint64_t Recipe::identity() const {
  compiler::Hash hash =
      compiler::Hash{}.add(make_algorithm(state_->definition(), without_bytes(parameters()))->identity);
  for (const auto& parameter : parameters()) {
    if (names_bytes(parameter)) hash.add(parameter.second);
  }
  return hash.value();
}

SharedAlgorithm Recipe::algorithm(std::uint64_t bytes, int size) const try {
  State& state = *state_;
  const Parameters values = values_for(state.parameters, bytes, size);
  const std::lock_guard lock(made_mutex);
  if (const auto known = state.made.find(values); known != state.made.end()) return known->second;
  if (state.made.size() == most_algorithms_kept) state.made.clear();
  return state.made.emplace(values, make_algorithm(state.definition(), values)).first->second;
} catch (...) {
  rethrow_as_error();
}

}  // namespace tutti::api
