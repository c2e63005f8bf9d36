#include "tools/command/plot/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <ranges>
#include <set>

#include "tools/command/plot/axis.hpp"
#include "tools/command/plot/xml_text.hpp"

namespace tutti::plot {
namespace {

// Lengths are in pixels.
constexpr double margin = 20;
constexpr double panel_width = 470;  ///< With its labels.
constexpr double frame_height = 274;
constexpr double panel_foot = 46;  ///< The room for labels below a frame.
constexpr double value_label_room = 56;
constexpr double legend_top = 74;
constexpr double legend_line = 20;
constexpr double legend_sample = 34;  ///< The piece of line before a name.
constexpr double letter = 7.2;        ///< A generous mean width.

/// Colours that readers with any common colour blindness can tell apart. For print in grey, and for more
/// series than colours, the markers and dashes differ too.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};
constexpr std::array markers{"m-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0", "m-3-3h6v6h-6z",
                             "m0-4l4 7h-8z", "m0-4.2l4.2 4.2-4.2 4.2-4.2-4.2z", "m0 4l4-7h-8z"};
constexpr std::array dashes{"none", "7 3", "2 3"};

const char* colour_of(std::size_t series) { return colours[series % colours.size()]; }

/// The part of a panel inside its axes.
struct Frame {
  double left = 0;
  double top = 0;
  double width = panel_width - value_label_room - 24;
  double height = frame_height;

  [[nodiscard]] double x(double place) const { return left + place * width; }
  [[nodiscard]] double y(double place) const { return top + (1 - place) * height; }
};

/// Without what a logarithmic axis can't show, and in order of size.
Panel drawable(Panel panel) {
  for (std::vector<Point>& points : panel.series) {
    std::erase_if(points, [](const Point& point) {
      return !(point.low > 0 && point.high < std::numeric_limits<double>::infinity());
    });
    std::ranges::stable_sort(points, {}, &Point::bytes);
  }
  return panel;
}

class Drawing {
 public:
  explicit Drawing(const Chart& chart) : chart_(chart) {}

  std::string finish() {
    const std::size_t columns = std::clamp<std::size_t>(chart_.panels.size(), 1, 2);
    const double width = 2 * margin + std::max(static_cast<double>(columns) * panel_width, widest_text());
    add_text(margin, 30, chart_.title, R"( font-size="16" font-weight="bold")");
    add_text(margin, 50, chart_.subtitle, R"( fill="#555")");
    double top = add_legend(width);
    double bottom = top;
    for (std::size_t i = 0; i < chart_.panels.size(); ++i) {
      if (i % columns == 0) top = bottom;
      const Frame frame{margin + static_cast<double>(i % columns) * panel_width + value_label_room, top + 30};
      bottom = std::max(bottom, add_panel(drawable(chart_.panels[i]), frame) + panel_foot);
    }
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0:.0f}" height="{1:.0f}" viewBox="0 0 {0:.0f} {1:.0f}")"
        R"( role="img" font-family="Helvetica, Arial, sans-serif" font-size="12">)"
        "\n<title>{2}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{3}</svg>\n",
        width, bottom, escaped(chart_.title), body_);
  }

 private:
  template <class... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    fmt::format_to(std::back_inserter(body_), format, std::forward<Values>(values)...);
    body_ += '\n';
  }

  void add_text(double x, double y, std::string_view text, std::string_view attributes = {}) {
    add(R"(<text x="{:.1f}" y="{:.1f}"{}>{}</text>)", x, y, attributes, escaped(text));
  }

  void add_rule(double x1, double y1, double x2, double y2, const char* colour = "#e2e2e2") {
    add(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" stroke="{}"/>)", x1, y1, x2, y2, colour);
  }

  void add_line(std::size_t series, std::string_view points) {
    add(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.8" stroke-dasharray="{}"/>)", points,
        colour_of(series), dashes[series / colours.size() % dashes.size()]);
  }

  void add_marker(std::size_t series, double x, double y) {
    add(R"(<path d="M{:.1f} {:.1f}{}" fill="{}"/>)", x, y, markers[series % markers.size()],
        colour_of(series));
  }

  static double width_of(const std::string& text) { return letter * static_cast<double>(text.size()); }

  [[nodiscard]] double widest_text() const {
    double widest = std::max(width_of(chart_.title) * 1.3, width_of(chart_.subtitle));
    for (const std::string& name : chart_.names) widest = std::max(widest, legend_sample + width_of(name));
    return widest;
  }

  /// Returns where it ends.
  double add_legend(double width) {
    double x = margin;
    double y = legend_top;
    for (std::size_t series = 0; series < chart_.names.size(); ++series) {
      const double room = legend_sample + width_of(chart_.names[series]);
      if (x != margin && x + room > width - margin) {
        x = margin;
        y += legend_line;
      }
      add_line(series, fmt::format("{0:.1f},{2:.1f} {1:.1f},{2:.1f}", x, x + 26, y));
      add_marker(series, x + 13, y);
      add_text(x + legend_sample - 2, y + 4, chart_.names[series]);
      x += room + letter;
    }
    return y + legend_line;
  }

  /// Returns where its frame ends.
  double add_panel(const Panel& panel, const Frame& frame) {
    std::set<std::uint64_t> sizes;
    double least = std::numeric_limits<double>::infinity();
    double most = 0;
    for (const Point& point : panel.series | std::views::join) {
      sizes.insert(point.bytes);
      least = std::min(least, point.low);
      most = std::max(most, point.high);
    }
    // Bars have no axis that would show their size.
    const bool names_size = sizes.size() == 1 && *sizes.begin() != 0;
    add_text(frame.left, frame.top - 10,
             names_size ? panel.title + ", at " + short_size(*sizes.begin()) + " bytes" : panel.title,
             R"( font-size="13" font-weight="bold")");
    if (sizes.empty()) {
      add_text(frame.left, frame.top + 20, "nothing to show");
      return frame.top;
    }
    if (sizes.size() == 1) return add_bars(panel, frame, most);
    const SizeAxis across(std::move(sizes));
    const ValueAxis up(least, most);
    add_axes(frame, across, up);
    for (std::size_t series = 0; series < panel.series.size(); ++series)
      add_curve(series, panel.series[series], frame, across, up);
    return frame.y(0);
  }

  void add_axes(const Frame& frame, const SizeAxis& across, const ValueAxis& up) {
    for (const Tick& tick : up.ticks()) {
      add_rule(frame.x(0), frame.y(tick.place), frame.x(1), frame.y(tick.place));
      add_text(frame.x(0) - 7, frame.y(tick.place) + 4, tick.label, R"( text-anchor="end")");
    }
    for (const Tick& tick : across.ticks()) {
      add_rule(frame.x(tick.place), frame.y(0), frame.x(tick.place), frame.y(1));
      add_text(frame.x(tick.place), frame.y(0) + 17, tick.label, R"( text-anchor="middle")");
    }
    add_rule(frame.x(0), frame.y(0), frame.x(1), frame.y(0), "#555");
    add_rule(frame.x(0), frame.y(0), frame.x(0), frame.y(1), "#555");
    add_text(frame.x(0.5), frame.y(0) + 35, "bytes in one rank's row", R"( text-anchor="middle")");
  }

  void add_curve(std::size_t series, const std::vector<Point>& points, const Frame& frame,
                 const SizeAxis& across, const ValueAxis& up) {
    const auto at = [&](const Point& point, double value) {
      return fmt::format("{:.1f},{:.1f} ", frame.x(across.place_of(point.bytes)),
                         frame.y(up.place_of(value)));
    };
    std::string line;
    std::string band;
    for (const Point& point : points) {
      line += at(point, point.value);
      band = at(point, point.low) + band + at(point, point.high);
    }
    add(R"(<polygon points="{}" fill="{}" fill-opacity="0.18"/>)", band, colour_of(series));
    add_line(series, line);
    for (const Point& point : points)
      add_marker(series, frame.x(across.place_of(point.bytes)), frame.y(up.place_of(point.value)));
  }

  /// In the legend's order, each with its value beside it and its spread as a whisker. Returns where they
  /// end.
  double add_bars(const Panel& panel, const Frame& frame, double most) {
    constexpr double share_for_bars = 0.85;
    const double pitch = std::min(44.0, frame.height / static_cast<double>(panel.series.size()));
    const auto x = [&](double value) { return frame.x(share_for_bars * value / most); };
    for (std::size_t series = 0; series < panel.series.size(); ++series) {
      if (panel.series[series].empty()) continue;
      const Point& point = panel.series[series].front();
      const double y = frame.top + (static_cast<double>(series) + 0.5) * pitch;
      add(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}" fill-opacity="0.8"/>)",
          x(0), y - 0.35 * pitch, x(point.value) - x(0), 0.7 * pitch, colour_of(series));
      add_marker(series, x(0) - 12, y);
      add_rule(x(point.low), y, x(point.high), y, "#222");
      add_text(x(point.high) + 6, y + 4, short_number(point.value));
    }
    const double end = frame.top + pitch * static_cast<double>(panel.series.size());
    add_rule(x(0), frame.top, x(0), end, "#555");
    return end;
  }

  const Chart& chart_;
  std::string body_;
};

}  // namespace

std::string to_svg(const Chart& chart) { return Drawing(chart).finish(); }

}  // namespace tutti::plot
