// What `tutti bench` found, and the forms in which it gives that.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/command/bench/race.hpp"

namespace tutti::bench {

/// The figures of one contestant at one size.
struct Result {
  std::size_t contestant = 0;  ///< Its place in `Results::names`.
  Problem problem;
  WhatRan ran;
  std::size_t calls = 0;
  std::size_t batches = 0;
  Spread seconds;
  Spread speedup;  ///< Over the first contestant.
  std::uint64_t wrong = 0;
  std::optional<double> overlap;    ///< From 0 to 1.
  std::optional<double> over_bare;  ///< The time, as a multiple of a bare exchange's.
  runtime::Traffic traffic;         ///< Of rank 0, in `traffic_calls` calls.
  std::size_t traffic_calls = 0;

  /// In GB/s, of the longer buffer.
  [[nodiscard]] double algorithm_bandwidth() const;
  /// What the busiest link must carry for that, with the factors of nccl-tests.
  [[nodiscard]] double bus_bandwidth() const;
};

struct Results {
  TrialSpec spec;
  api::Placement placement;
  std::vector<std::string> names;  ///< Of the contestants.
  std::vector<Result> rows;        ///< Size by size, and in each size by contestant.

  /// Such as "f32 sum, root 0, in place"; empty if the kind has nothing to tell.
  [[nodiscard]] std::string call_text() const;
  /// Such as "4 ranks on 2 hosts".
  [[nodiscard]] std::string placement_text() const;
  /// The host of each rank, also where all share one.
  [[nodiscard]] std::vector<int> hosts() const;
  [[nodiscard]] int host_count() const;
  /// The different words of a field of `WhatRan` in all rows, with "+" between.
  [[nodiscard]] std::string all_of(std::string WhatRan::* field) const;
};

/// Such as "radix=4 segments=8".
std::string parameter_text(const WhatRan& ran);

/// The lines of the table for the last row, after the heading if that is the first. A table thus grows while
/// the benchmark runs.
std::string table_lines(const Results& results);

std::string to_json(const Results& results);
std::string to_csv(const Results& results);
std::string to_svg(const Results& results);

}  // namespace tutti::bench
