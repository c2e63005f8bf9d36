// Schedules as the command line names them, with values for their parameters: bcast/chain:segments=4,16,64.
// Every function throws `UsageError` for a bad word, and `dsl::Error` for a fault in a file.
#pragma once

#include <string>
#include <vector>

#include "compiler/expand/expand.hpp"

namespace tutti::cli {

/// A schedule with one value for each parameter that was given.
struct Variant {
  dsl::Definition definition;
  compiler::Parameters parameters;
  /// KIND/NAME, and each parameter that the word sets, as in "bcast/chain:segments=4". If an earlier variant
  /// has that name, the schedule's file is added.
  std::string name;
};

inline constexpr std::size_t max_variants = 64;  ///< Of one schedule in one word.

/// Each schedule that the word stands for, with each combination of the values that it lists. None if it is a
/// file that defines none. `common` is from `--set`: a schedule takes those that it has, unless the word sets
/// them.
std::vector<Variant> find_variants(const std::string& word, const compiler::Parameters& common = {});

/// The same, where the word must stand for exactly one, which must have all of `common`.
Variant find_variant(const std::string& word, const compiler::Parameters& common = {});

/// Adds the word's variants, of which there must be some, under names that are not yet in the list.
void add_variants(std::vector<Variant>& variants, const std::string& word,
                  const compiler::Parameters& common);

/// Refuses a parameter in `common` that none of the variants has.
void refuse_unused(const compiler::Parameters& common, const std::vector<Variant>& variants);

}  // namespace tutti::cli
