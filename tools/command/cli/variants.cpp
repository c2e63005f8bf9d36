#include "tools/command/cli/variants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tutti/error.hpp>

#include "compiler/catalog/catalog.hpp"
#include "runtime/select/algorithm.hpp"
#include "tools/command/cli/sweep.hpp"
#include "tools/command/cli/values.hpp"

namespace tutti::cli {
namespace {

/// The library reads these words too, but its errors would not count as wrong usage.
template <class Work>
auto as_usage(const std::string& word, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw UsageError(fmt::format("{}: {}", word, error.what()));
  }
}

/// `lists` has each parameter's values, with commas between.
std::vector<Variant> combine(const std::string& word, const Variant& plain,
                             const compiler::Parameters& lists) {
  std::vector<Variant> variants{plain};
  for (const auto& [name, list] : lists) {
    const std::vector<std::string_view> values = api::split_outside_brackets(list);
    if (values.empty()) throw UsageError(fmt::format("{}: `{}` has no value", word, name));
    if (variants.size() * values.size() > max_variants)
      throw UsageError(fmt::format("{}: that is more than {} combinations of values", word, max_variants));
    std::vector<Variant> longer;
    for (const Variant& shorter : variants) {
      for (const std::string_view value : values) {
        Variant& variant = longer.emplace_back(shorter);
        variant.parameters[name] = value;
        variant.name += fmt::format(":{}={}", name, value);
        as_usage(word, [&] { return api::make_algorithm(plain.definition, {{name, std::string{value}}}); });
      }
    }
    variants = std::move(longer);
  }
  return variants;
}

}  // namespace

std::vector<Variant> find_variants(const std::string& word, const compiler::Parameters& common) {
  std::string_view schedule = word;
  const compiler::Parameters lists = as_usage(word, [&] { return api::take_parameters(schedule); });
  const std::vector<dsl::Definition> definitions = find_schedules(std::string{schedule});
  refuse_unknown_parameters(lists, definitions, word);
  std::vector<Variant> variants;
  for (const dsl::Definition& definition : definitions) {
    const Variant plain{definition, own_parameters(definition, common), catalog::full_name(definition)};
    for (Variant& variant : combine(word, plain, own_parameters(definition, lists)))
      variants.push_back(std::move(variant));
  }
  return variants;
}

Variant find_variant(const std::string& word, const compiler::Parameters& common) {
  std::string_view schedule = word;
  as_usage(word, [&] { return api::take_parameters(schedule); });
  // This has the best advice for a file with several schedules, or none.
  find_schedule(std::string{schedule});
  std::vector<Variant> variants = find_variants(word, common);
  if (variants.size() != 1) throw UsageError(fmt::format("{}: give each parameter one value here", word));
  refuse_unused(common, variants);
  return std::move(variants.front());
}

void add_variants(std::vector<Variant>& variants, const std::string& word,
                  const compiler::Parameters& common) {
  std::vector<Variant> found = find_variants(word, common);
  if (found.empty()) throw UsageError(fmt::format("{} defines no schedule", word));
  for (Variant& variant : found) {
    const auto is_taken = [&] { return std::ranges::count(variants, variant.name, &Variant::name) != 0; };
    const std::string plain = variant.name;
    if (is_taken()) variant.name = fmt::format("{} ({})", plain, variant.definition.sources[0]->name);
    for (int copy = 2; is_taken(); ++copy) variant.name = fmt::format("{} ({})", plain, copy);
    variants.push_back(std::move(variant));
  }
}

void refuse_unused(const compiler::Parameters& common, const std::vector<Variant>& variants) {
  std::vector<dsl::Definition> definitions;
  definitions.reserve(variants.size());
  for (const Variant& variant : variants) definitions.push_back(variant.definition);
  refuse_unknown_parameters(common, definitions);
}

}  // namespace tutti::cli
