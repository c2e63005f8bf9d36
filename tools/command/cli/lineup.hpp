// What `bench` and `cost` compare: schedules with their parameters, and the words that stand for something
// else.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/select/algorithm.hpp"
#include "tools/command/cli/variants.hpp"

namespace tutti::cli {

struct Entrant {
  enum class Source : std::uint8_t {
    schedule,
    rules,  ///< The word `auto`: whatever the settings and the rules choose for each call.
    mpi     ///< The word `mpi`: the MPI library's own collective.
  };

  Source source = Source::schedule;
  std::string name;  ///< No two are alike.
  dsl::Kind kind = dsl::Kind::allreduce;
  api::SharedAlgorithm algorithm;  ///< Null unless the source is a schedule.
};

/// In the order of the words. `auto` and `mpi` take their kind from the others, unless they are written
/// KIND/auto and KIND/mpi. `common` is from `--set`. Throws as `find_variants` does.
std::vector<Entrant> parse_lineup(const std::vector<std::string>& words, const compiler::Parameters& common);

}  // namespace tutti::cli
