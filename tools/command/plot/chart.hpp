// Charts of times against message sizes, as `bench` and `cost` write them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tutti::plot {

/// A positive value, and the range around it that is shaded. Without a spread, all three are equal.
struct Point {
  std::uint64_t bytes = 0;
  double value = 0;
  double low = 0;
  double high = 0;
};

struct Panel {
  std::string title;  ///< With the unit.
  /// The points of each of the chart's series, in any order. A series may have none.
  std::vector<std::vector<Point>> series;
};

/// Panels stand two in a row, and share the legend.
struct Chart {
  std::string title;
  std::string subtitle;
  std::vector<std::string> names;  ///< Of the series.
  std::vector<Panel> panels;
};

/// A panel shows lines on logarithmic axes or, if all its points have one size, bars from zero.
std::string to_svg(const Chart& chart);

}  // namespace tutti::plot
