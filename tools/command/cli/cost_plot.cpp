// What `tutti cost` found, as a chart.
#include <fmt/core.h>

#include "compiler/verify/fault.hpp"
#include "tools/command/cli/cost_report.hpp"
#include "tools/command/cli/model_options.hpp"
#include "tools/command/plot/chart.hpp"

namespace tutti::cli {

std::string to_svg(const CostReport& report) {
  plot::Chart chart{"Predicted time per call (\u00B5s)", to_text(report.model), report.names};
  for (const CostReport::Group& group : report.groups) {
    plot::Panel& panel = chart.panels.emplace_back();
    panel.title = fmt::format("{} on {}", compiler::counted(group.size, "rank"),
                              compiler::counted(group.hosts, "host"));
    for (const CostReport::Cell& cell : group.cells) {
      std::vector<plot::Point>& points = panel.series.emplace_back();
      for (std::size_t i = 0; i < cell.calls.size(); ++i) {
        const double microseconds = cell.calls[i].nanoseconds / 1000;
        points.push_back({report.bytes[i], microseconds, microseconds, microseconds});
      }
    }
  }
  return plot::to_svg(chart);
}

}  // namespace tutti::cli
