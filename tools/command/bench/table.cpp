// The results as a table for people to read.
#include <fmt/format.h>

#include <algorithm>

#include "tools/command/bench/results.hpp"

namespace tutti::bench {
namespace {

/// The distance between the quartiles, as a share of the median. One batch has none.
std::string spread_text(const Result& row) {
  if (row.batches < 2) return "-";
  return fmt::format("{:.1f}%",
                     (row.seconds.upper_quartile - row.seconds.lower_quartile) / row.seconds.median * 100);
}

std::string schedule_text(const WhatRan& ran) {
  return ran.parameters.empty() ? ran.schedule : ran.schedule + " " + parameter_text(ran);
}

std::string means_text(const WhatRan& ran) {
  return fmt::format("transport {}, engine {}", ran.transport, ran.engine);
}

std::string optional_headings(const Result& row) {
  return fmt::format("{}{}", row.overlap ? "  overlap" : "", row.over_bare ? "  time/bare" : "");
}

std::string optional_cells(const Result& row) {
  return (row.overlap ? fmt::format(" {:>7.1f}%", *row.overlap * 100) : "") +
         (row.over_bare ? fmt::format(" {:>10.2f}", *row.over_bare) : "");
}

std::string call_suffix(const Results& results) {
  const std::string call = results.call_text();
  return call.empty() ? "" : ", " + call;
}

/// Comments say what ran, at the top and wherever that changes.
std::string lines_for_one(const Results& results) {
  const Result& row = results.rows.back();
  std::string text;
  if (results.rows.size() == 1) {
    text = fmt::format("# {}{}; {}\n# ranks {}, {}\n", schedule_text(row.ran), call_suffix(results),
                       row.ran.proof, results.placement.size, means_text(row.ran));
    text += fmt::format("# {:>10} {:>11} {:>12} {:>12} {:>12} {:>7}{} {:>8}\n", "bytes", "count", "time (us)",
                        "algbw (GB/s)", "busbw (GB/s)", "wrong", optional_headings(row), "spread");
  } else if (const WhatRan& before = results.rows[results.rows.size() - 2].ran;
             schedule_text(before) != schedule_text(row.ran)) {
    text = fmt::format("# from here: {}, {}\n", schedule_text(row.ran), means_text(row.ran));
  } else if (means_text(before) != means_text(row.ran)) {
    text = fmt::format("# from here: {}\n", means_text(row.ran));
  }
  return text + fmt::format("{:>12} {:>11} {:>12.3f} {:>12.3f} {:>12.3f} {:>7}{} {:>8}\n",
                            row_bytes(row.problem), row.problem.count, row.seconds.median * 1e6,
                            row.algorithm_bandwidth(), row.bus_bandwidth(), row.wrong, optional_cells(row),
                            spread_text(row));
}

/// The last column says what ran.
std::string lines_for_several(const Results& results) {
  const Result& row = results.rows.back();
  const std::string& name = results.names[row.contestant];
  const std::size_t name_width = std::max(std::ranges::max(results.names, {}, &std::string::size).size(),
                                          std::string_view{"name"}.size());
  std::string text;
  if (results.rows.size() == 1) {
    text = fmt::format("# {}{}; {}; speedups over {}\n", dsl::traits(results.spec.kind).name,
                       call_suffix(results), results.placement_text(), results.names[0]);
    text +=
        fmt::format("# {:>8}  {:<{}} {:>11} {:>7} {:>8} {:>12} {:>6}{}  ran\n", "bytes", "name", name_width,
                    "time (us)", "spread", "speedup", "busbw (GB/s)", "wrong", optional_headings(row));
  } else if (row.contestant == 0) {
    text = "\n";
  }
  // A name that the user has spelt out needs no repeating.
  const std::string chosen = name.starts_with(row.ran.schedule) ? "" : schedule_text(row.ran) + "; ";
  return text + fmt::format("{:>10}  {:<{}} {:>11.3f} {:>7} {:>8.2f} {:>12.3f} {:>6}{}  {}{}; {}\n",
                            row_bytes(row.problem), name, name_width, row.seconds.median * 1e6,
                            spread_text(row), row.speedup.median, row.bus_bandwidth(), row.wrong,
                            optional_cells(row), chosen, row.ran.transport, row.ran.engine);
}

}  // namespace

std::string table_lines(const Results& results) {
  return results.names.size() == 1 ? lines_for_one(results) : lines_for_several(results);
}

}  // namespace tutti::bench
