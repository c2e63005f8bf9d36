// Each lane has rows. In a column, a rank's labels fill them on the left and its arrivals on the right, so
// that no arrow crosses any text.
#include "tools/command/draw/svg.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <map>
#include <set>
#include <utility>

#include "dsl/text.hpp"
#include "tools/command/plot/xml_text.hpp"

namespace tutti::draw {
namespace {

// In pixels. All text is monospaced, so its width is known without the font.
constexpr int margin = 20;
constexpr int letter = 7;
constexpr int row_height = 22;
constexpr int lane_padding = 7;
constexpr int column_padding = 12;
constexpr int lanes_top = 88;
constexpr std::size_t longest_label = 36;  ///< In characters.

constexpr std::string_view style_sheet = R"(<style>
text { font: 11.5px ui-monospace, SFMono-Regular, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: currentColor }
.title { font-size: 16px; font-weight: bold }
.line { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linecap: round }
.solid { fill: currentColor }
.pill { fill: currentColor; fill-opacity: 0.1; stroke: currentColor; stroke-opacity: 0.55 }
.local .pill, .stuck .pill { fill-opacity: 0; stroke-dasharray: 3 2 }
.plain .pill { fill-opacity: 0 }
.network { fill: none; stroke: currentColor; stroke-width: 7; stroke-opacity: 0.28 }
.waiting { stroke-dasharray: 5 4 }
.fault .line { stroke-width: 2.2 }
.fault text { font-weight: bold }
.page { fill: #ffffff; stroke: #d5dbe1 } .lane { fill: #f3f5f8 } .rule { stroke: #d5dbe1 }
svg, .plain { color: #1f2630 } .faint, .local, .stuck { color: #626c78 } .signal { color: #1a7f5a }
.store { color: #1763c6 } .reduce { color: #a35a00 } .fault { color: #d61f45 }
@media (prefers-color-scheme: dark) {
.page { fill: #0f141a; stroke: #333c46 } .lane { fill: #191f27 } .rule { stroke: #333c46 }
svg, .plain { color: #e4eaf0 } .faint, .local, .stuck { color: #96a0ab } .signal { color: #52c79a }
.store { color: #6cb0ff } .reduce { color: #f0b64f } .fault { color: #ff6b84 }
}
</style>
)";

std::string_view class_of(Style style) {
  constexpr std::array names{"store", "reduce", "signal", "local", "stuck", "fault", "plain"};
  return names[static_cast<std::size_t>(style)];
}

using plot::escaped;

int text_width(std::string_view text) {
  return letter * static_cast<int>(std::ranges::count_if(text, dsl::starts_character));
}

/// Labels are ASCII, as far as they are shown.
std::string shortened(const std::string& label) {
  return label.size() <= longest_label ? label : label.substr(0, longest_label - 1) + "…";
}

int pill_width(const Label& label) { return text_width(shortened(label.text)) + 12; }

/// Breaks at spaces.
std::vector<std::string_view> wrapped(std::string_view text, std::size_t characters) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    std::size_t end = text.size() <= characters ? text.size() : text.rfind(' ', characters);
    if (end == std::string_view::npos) end = std::min(text.find(' '), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

/// How many rows each rank needs on the two sides of a column, and how wide its parts are.
struct Measures {
  std::vector<int> left_rows;
  std::vector<int> right_rows;
  int labels = 0;
  int arrows = 0;
  int targets = 0;

  Measures(const Column& column, std::size_t ranks) : left_rows(ranks), right_rows(ranks) {
    const auto add = [&](const Label& label) {
      ++left_rows[label.rank];
      labels = std::max(labels, pill_width(label));
    };
    std::ranges::for_each(column.labels, add);
    for (const Arrow& arrow : column.arrows) {
      add(arrow.from);
      ++right_rows[arrow.peer];
      arrows = std::clamp(76 + 8 * std::abs(arrow.peer - arrow.from.rank), arrows, 400);
      if (!arrow.target.empty()) targets = std::max(targets, text_width(shortened(arrow.target)) + 6);
    }
  }

  [[nodiscard]] int width() const { return labels + arrows + targets + 2 * column_padding; }
};

class Canvas {
 public:
  explicit Canvas(const Picture& picture) : picture_(picture) {
    for (const Column& column : picture.columns) measures_.emplace_back(column, picture.lanes.size());
    for (std::size_t rank = 0; rank < picture.lanes.size(); ++rank) {
      int rows = 1;
      for (const Measures& each : measures_)
        rows = std::max({rows, each.left_rows[rank], each.right_rows[rank]});
      lane_tops_.push_back(lane_tops_.back() + rows * row_height + 2 * lane_padding);
    }
  }

  std::string render() {
    int x = margin;
    for (const std::string& name : picture_.lanes)
      x = std::max(x, margin + text_width(name) + 2 * column_padding);
    for (std::size_t i = 0; i < measures_.size(); x += measures_[i++].width())
      add_column(picture_.columns[i], measures_[i], x);
    const int lanes_end = x;
    const int legend_end = add_legend(lane_tops_.back() + 24);
    const int title_end =
        margin + std::max(text_width(picture_.title) * 10 / letter, text_width(picture_.subtitle));
    int width = std::max({lanes_end, legend_end, title_end, picture_.fault.empty() ? 0 : 560}) + margin;
    for (const std::string_view word : wrapped(picture_.fault, 0))
      width = std::max(width, text_width(word) + 2 * margin);
    const int height = add_fault(lane_tops_.back() + 54, width) - 8;
    const std::string front = std::exchange(body_, {});
    add_backdrop(width, height);
    return fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
        "role=\"img\">\n<title>{2}</title>\n{3}{4}{5}</svg>\n",
        width, height, escaped(picture_.title + ": " + picture_.subtitle), style_sheet, body_, front);
  }

 private:
  template <class... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    fmt::format_to(std::back_inserter(body_), format, std::forward<Values>(values)...);
  }

  /// `y` is the middle of the line.
  void add_text(int x, int y, std::string_view text, std::string_view attributes = {}) {
    add(R"(<text x="{}" y="{}"{}>{}</text>)", x, y + 4, attributes, escaped(text));
  }

  [[nodiscard]] int row_middle(int rank, int row, int rows) const {
    return (lane_tops_[rank] + lane_tops_[rank + 1] + (2 * row + 1 - rows) * row_height) / 2;
  }

  void add_backdrop(int width, int height) {
    add(R"(<rect class="page" x="0.5" y="0.5" width="{}" height="{}" rx="8"/>)", width - 1, height - 1);
    add_text(margin, 28, picture_.title, R"( class="title")");
    add_text(margin, 49, picture_.subtitle, R"( class="faint")");
    for (int rank = 0; rank < std::ssize(picture_.lanes); ++rank) {
      add("\n<rect class=\"lane\" x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"5\"/>", margin,
          lane_tops_[rank] + 2, width - 2 * margin, lane_tops_[rank + 1] - lane_tops_[rank] - 4);
      add_text(margin + column_padding, row_middle(rank, 0, 1), picture_.lanes[rank]);
    }
    add("\n");
  }

  void open_group(std::string_view role, const Label& label) {
    add(R"(<g class="{} {}">)", role, class_of(label.style));
    if (!label.tip.empty()) add("<title>{}</title>", escaped(label.tip));
  }

  void add_pill(const Label& label, int x, int y) {
    add(R"(<rect class="pill" x="{}" y="{}" width="{}" height="18" rx="4"/>)", x, y - 9, pill_width(label));
    add_text(x + pill_width(label) / 2, y, shortened(label.text), R"( text-anchor="middle")");
  }

  /// Ends at (x2, y2): with a plus in a circle for a reduction, a square for a store, and a ring for a
  /// signal. Between hosts, it runs in a broad band.
  void add_line(Style head, int x1, int y1, int x2, int y2, bool between_hosts = false) {
    const int tip = x2 - (head == Style::stuck ? 0 : 14);
    const int bend = (tip - 7 - x1) * 2 / 5;
    const std::string curve =
        fmt::format("M{} {}C{} {} {} {} {} {}", x1, y1, x1 + bend, y1, tip - 7 - bend, y2, tip - 7, y2);
    if (between_hosts) add(R"(<path class="network" d="{}"/>)", curve);
    add(R"(<path class="line{}" d="{}"/>)", head == Style::stuck ? " waiting" : "", curve);
    add(R"(<path class="solid" d="M{} {}l-8 -4v8z"/>)", tip, y2);
    if (head == Style::reduce) {
      add(R"(<circle class="line" cx="{}" cy="{}" r="6"/><path class="line" d="M{} {}h6m-3 -3v6"/>)", x2 - 6,
          y2, x2 - 9, y2);
    } else if (head == Style::store) {
      add(R"(<rect class="solid" x="{}" y="{}" width="10" height="10" rx="2"/>)", x2 - 11, y2 - 5);
    } else if (head == Style::signal) {
      add(R"(<circle class="line" cx="{}" cy="{}" r="3.5"/>)", x2 - 7, y2);
    }
  }

  void add_column(const Column& column, const Measures& measures, int x) {
    add(R"(<path class="rule" d="M{}.5 {}V{}"/>)", x, lanes_top - 20, lane_tops_.back());
    add_text(x + column_padding, lanes_top - 12, column.heading, R"( class="faint")");
    add("\n");
    std::vector<int> left(picture_.lanes.size());
    std::vector<int> right(picture_.lanes.size());
    const auto next_left = [&](int rank) { return row_middle(rank, left[rank]++, measures.left_rows[rank]); };
    for (const Label& label : column.labels) {
      open_group("note", label);
      add_pill(label, x + column_padding, next_left(label.rank));
      add("</g>\n");
    }
    std::multimap<std::pair<int, int>, const Arrow&> arrows;
    for (const Arrow& arrow : column.arrows) arrows.emplace(std::pair(arrow.from.rank, arrow.peer), arrow);
    const int start = x + column_padding + measures.labels;
    for (const auto& [ends, arrow] : arrows) {
      const int from = next_left(arrow.from.rank);
      const int to = row_middle(arrow.peer, right[arrow.peer]++, measures.right_rows[arrow.peer]);
      open_group(arrow.head == Style::stuck ? "wait" : "message", arrow.from);
      add_pill(arrow.from, start - pill_width(arrow.from), from);
      add_line(arrow.head, start, from, start + measures.arrows, to, arrow.between_hosts);
      if (!arrow.target.empty()) add_text(start + measures.arrows + 6, to, shortened(arrow.target));
      add("</g>\n");
    }
  }

  /// Explains only what the picture holds. Returns where it ends.
  int add_legend(int y) {
    constexpr std::array meanings{"stored", "reduced", "signal", "local", "waits for", "at fault"};
    std::set<Style> used;
    bool has_network = false;
    for (const Column& column : picture_.columns) {
      for (const Label& label : column.labels) used.insert(label.style);
      for (const Arrow& arrow : column.arrows) used.insert({arrow.head, arrow.from.style});
      has_network = has_network || std::ranges::any_of(column.arrows, &Arrow::between_hosts);
    }
    used.erase(Style::plain);
    int x = margin;
    const auto explain = [&](std::string_view meaning) {
      add_text(x + 55, y, meaning);
      add("</g>\n");
      x += 55 + text_width(meaning) + 24;
    };
    for (const Style style : used) {
      open_group("legend", {.style = style});
      if (style == Style::local || style == Style::fault) {
        add_pill({.text = style == Style::local ? "a = b" : "block"}, x, y);
      } else {
        add_line(style, x, y, x + 47, y);
      }
      explain(meanings[static_cast<std::size_t>(style)]);
    }
    if (has_network) {
      open_group("legend", {});
      add_line(Style::plain, x, y, x + 61, y, true);
      explain("between hosts");
    }
    return x - 24;
  }

  /// Returns where a further line would stand.
  int add_fault(int y, int width) {
    for (const std::string_view line : wrapped(picture_.fault, (width - 2 * margin) / letter)) {
      add_text(margin, y, line, R"( class="fault")");
      add("\n");
      y += 18;
    }
    return picture_.fault.empty() ? y : y + 12;
  }

  const Picture& picture_;
  std::vector<Measures> measures_;
  std::vector<int> lane_tops_{lanes_top};
  std::string body_;
};

}  // namespace

std::string to_svg(const Picture& picture) { return Canvas(picture).render(); }

}  // namespace tutti::draw
