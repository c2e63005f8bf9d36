// An algorithm: a schedule with values for its parameters, and the ways in which users name one.
// Everything here is thread-safe and throws only `tutti::Error`.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/expand/expand.hpp"

struct tutti_compiled;

namespace tutti::api {

struct Algorithm {
  dsl::Definition definition;
  compiler::Parameters parameters;
  bool built_in = false;
  std::string_view name;            ///< KIND/NAME, interned.
  std::string_view parameter_text;  ///< All parameters with their values, defaults included; interned.
  std::uint64_t identity = 0;       ///< Of the schedule's text and the parameters, wherever its file lies.
  const tutti_compiled* compiled = nullptr;  ///< Its code, if it was compiled ahead of time.
  /// Lets it serve floating-point calls although it is not uniform. Only `tutti bench` wants that.
  bool ranks_may_round_apart = false;
};

using SharedAlgorithm = std::shared_ptr<const Algorithm>;

/// Refuses a parameter that the schedule lacks, and a value that is no constant of the language.
SharedAlgorithm make_algorithm(dsl::Definition definition, compiler::Parameters parameters = {},
                               const tutti_compiled* compiled = nullptr);

/// Takes what `catalog::find_all` does, and gives at least one. A relative path starts from `folder`.
std::vector<dsl::Definition> find_definitions(const std::string& word, const std::string& folder = {});

/// The items between the commas that stand in no brackets, trimmed, and without the empty ones.
std::vector<std::string_view> split_outside_brackets(std::string_view list);

/// Takes each ":NAME=VALUE" off the end of a word such as "allreduce/knomial:radix=2".
compiler::Parameters take_parameters(std::string_view& item);

/// The algorithms in a list such as "allreduce/knomial:radix=2, my.tutti, ours.tutti:fast:k=[1,2]", which may
/// have only one of each kind.
std::vector<SharedAlgorithm> algorithms_in_list(std::string_view list);

/// A copy that ends in a zero and lasts as long as the process. Equal texts share one.
std::string_view intern(std::string_view text);

/// Throws the exception that is being handled as a `tutti::Error`, with `context` before its message.
[[noreturn]] void rethrow_as_error(std::string_view context = {});

}  // namespace tutti::api
