#include "tools/command/bench/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "compiler/verify/fault.hpp"
#include "runtime/reduce/reduction.hpp"
#include "tools/command/plot/chart.hpp"

namespace tutti::bench {

double Result::algorithm_bandwidth() const {
  return static_cast<double>(std::max(input_bytes(problem), output_bytes(problem))) / seconds.median / 1e9;
}

double Result::bus_bandwidth() const {
  const dsl::KindTraits& kind = dsl::traits(problem.kind);
  const double others = (problem.size - 1.0) / problem.size;
  const bool by_rank = kind.input == dsl::Rows::per_rank || kind.output == dsl::Rows::per_rank;
  if (problem.kind == dsl::Kind::allreduce) return 2 * others * algorithm_bandwidth();
  return (by_rank ? others : 1) * algorithm_bandwidth();
}

std::string Results::call_text() const {
  const dsl::KindTraits& kind = dsl::traits(spec.kind);
  std::vector<std::string> parts;
  if (kind.output != dsl::Rows::none) parts.emplace_back(runtime::name_of(spec.type));
  if (kind.reduces) parts.back() += fmt::format(" {}", runtime::name_of(spec.op));
  if (kind.rooted) parts.push_back(fmt::format("root {}", spec.root));
  if (spec.in_place) parts.emplace_back("in place");
  if (spec.stable) parts.emplace_back("stable memory");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::vector<int> Results::hosts() const {
  return placement.hosts.empty() ? std::vector<int>(placement.size) : placement.hosts;
}

int Results::host_count() const { return std::ranges::max(hosts()) + 1; }

std::string Results::placement_text() const {
  return fmt::format("{} on {}{}", compiler::counted(placement.size, "rank"),
                     compiler::counted(host_count(), "host"),
                     placement.crowded ? ", with more ranks than CPUs" : "");
}

std::string Results::all_of(std::string WhatRan::* field) const {
  std::vector<std::string> words;
  for (const Result& row : rows) {
    std::istringstream text(row.ran.*field);
    for (std::string word; std::getline(text, word, '+');) {
      if (std::ranges::count(words, word) == 0) words.push_back(word);
    }
  }
  return fmt::format("{}", fmt::join(words, "+"));
}

std::string parameter_text(const WhatRan& ran) {
  std::string text;
  for (const auto& [name, value] : ran.parameters)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string to_svg(const Results& results) {
  const std::size_t count = results.names.size();
  const bool compares = count > 1;
  const std::vector<std::vector<plot::Point>> no_points(count);
  plot::Panel times{"Time per call (\u00B5s)", no_points};
  plot::Panel second{compares ? "Speedup over " + results.names[0] : "Bus bandwidth (GB/s)", no_points};
  for (const Result& row : results.rows) {
    const std::uint64_t bytes = row_bytes(row.problem);
    const Spread& time = row.seconds;
    const Spread& speedup = row.speedup;
    const double bandwidth = row.bus_bandwidth();
    times.series[row.contestant].push_back(
        {bytes, time.median * 1e6, time.lower_quartile * 1e6, time.upper_quartile * 1e6});
    second.series[row.contestant].push_back(
        compares ? plot::Point{bytes, speedup.median, speedup.lower_quartile, speedup.upper_quartile}
                 : plot::Point{bytes, bandwidth, bandwidth * time.median / time.upper_quartile,
                               bandwidth * time.median / time.lower_quartile});
  }
  const std::string call = results.call_text();
  plot::Chart chart{fmt::format("{}, {}", dsl::traits(results.spec.kind).name, results.placement_text()),
                    fmt::format("{}{}transport {}; engine {}; medians and quartiles of the batches", call,
                                call.empty() ? "" : "; ", results.all_of(&WhatRan::transport),
                                results.all_of(&WhatRan::engine)),
                    results.names,
                    {times}};
  if (compares || results.rows.back().bus_bandwidth() > 0) chart.panels.push_back(second);
  return plot::to_svg(chart);
}

}  // namespace tutti::bench
