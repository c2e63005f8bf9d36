#include "tools/command/cli/lineup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tools/command/cli/command.hpp"

namespace tutti::cli {
namespace {

/// `auto` or `mpi`, with its kind if the word has one.
struct SpecialWord {
  Entrant::Source source;
  std::optional<dsl::Kind> kind;
};

std::optional<SpecialWord> as_special(std::string_view word) {
  const std::size_t slash = word.find('/');
  std::optional<dsl::Kind> kind;
  if (slash != std::string_view::npos) {
    kind = dsl::kind_named(word.substr(0, slash));
    if (!kind) return std::nullopt;
    word.remove_prefix(slash + 1);
  }
  if (word == "auto") return {{Entrant::Source::rules, kind}};
  if (word == "mpi") return {{Entrant::Source::mpi, kind}};
  return std::nullopt;
}

}  // namespace

std::vector<Entrant> parse_lineup(const std::vector<std::string>& words, const compiler::Parameters& common) {
  std::vector<Entrant> entrants;
  std::vector<Variant> variants;
  std::set<dsl::Kind> kinds;
  std::vector<std::size_t> without_kind;
  for (const std::string& word : words) {
    if (const std::optional<SpecialWord> special = as_special(word)) {
      if (std::ranges::count(words, word) > 1) throw UsageError(fmt::format("`{}` is named twice", word));
      if (special->kind) kinds.insert(*special->kind);
      if (!special->kind) without_kind.push_back(entrants.size());
      entrants.push_back({special->source, word, special->kind.value_or(dsl::Kind{})});
      continue;
    }
    const std::size_t earlier = variants.size();
    add_variants(variants, word, common);
    for (std::size_t i = earlier; i < variants.size(); ++i) {
      const Variant& variant = variants[i];
      kinds.insert(variant.definition.kind);
      entrants.push_back({Entrant::Source::schedule, variant.name, variant.definition.kind,
                          api::make_algorithm(variant.definition, variant.parameters)});
    }
  }
  refuse_unused(common, variants);
  for (const std::size_t place : without_kind) {
    if (kinds.size() != 1)
      throw UsageError(
          fmt::format("`{0}` needs its collective here, as in allreduce/{0}", entrants[place].name));
    entrants[place].kind = *kinds.begin();
  }
  return entrants;
}

}  // namespace tutti::cli
