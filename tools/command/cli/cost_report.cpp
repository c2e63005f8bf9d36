#include "tools/command/cli/cost_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "runtime/base/text.hpp"
#include "tools/command/cli/model_options.hpp"

namespace tutti::cli {
namespace {

using compiler::Counts;
using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

/// A place in the table of predictions.
struct Point {
  std::size_t group = 0;
  std::size_t bytes = 0;
};

/// Between two neighbouring points, another schedule becomes the fastest.
struct Crossover {
  Point from;
  Point to;
  std::size_t loser = 0;
  std::size_t winner = 0;
};

std::optional<double> time_at(const CostReport& report, Point point, std::size_t schedule) {
  const auto& calls = report.groups[point.group].cells[schedule].calls;
  return calls.empty() ? std::nullopt : std::optional(calls[point.bytes].nanoseconds);
}

/// Of that kind. Several if they tie.
std::vector<std::size_t> fastest_at(const CostReport& report, Point point, dsl::Kind kind) {
  constexpr double rounding = 1e-9;
  std::vector<std::size_t> fastest;
  double best = 0;
  for (std::size_t i = 0; i < report.names.size(); ++i) {
    const std::optional<double> time = time_at(report, point, i);
    if (!time || report.kinds[i] != kind) continue;
    if (fastest.empty() || *time < best * (1 - rounding)) {
      fastest.clear();
      best = *time;
    }
    if (*time <= best * (1 + rounding)) fastest.push_back(i);
  }
  return fastest;
}

bool is_fastest(const CostReport& report, Point point, std::size_t schedule) {
  return std::ranges::count(fastest_at(report, point, report.kinds[schedule]), schedule) != 0;
}

/// Walks along a line of points. The leader stays until another beats it outright.
void add_crossovers(const CostReport& report, const std::vector<Point>& line, dsl::Kind kind,
                    std::vector<Crossover>& found) {
  std::vector<std::size_t> leaders;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const std::vector<std::size_t> fastest = fastest_at(report, line[i], kind);
    std::vector<std::size_t> staying;
    std::ranges::set_intersection(leaders, fastest, std::back_inserter(staying));
    if (staying.empty() && !leaders.empty() && time_at(report, line[i], leaders[0]) &&
        time_at(report, line[i - 1], fastest[0])) {
      found.push_back({line[i - 1], line[i], leaders[0], fastest[0]});
    }
    leaders = staying.empty() ? fastest : staying;
  }
}

/// As the bytes grow in each group, and then as the group grows for each byte count.
std::vector<Crossover> find_crossovers(const CostReport& report) {
  std::vector<std::vector<Point>> lines(report.groups.size() + report.bytes.size());
  for (std::size_t group = 0; group < report.groups.size(); ++group) {
    for (std::size_t bytes = 0; bytes < report.bytes.size(); ++bytes) {
      lines[group].push_back({group, bytes});
      lines[report.groups.size() + bytes].push_back({group, bytes});
    }
  }
  std::vector<Crossover> found;
  for (const dsl::Kind kind : std::set(report.kinds.begin(), report.kinds.end())) {
    for (const std::vector<Point>& line : lines) add_crossovers(report, line, kind, found);
  }
  return found;
}

using runtime::bytes_text;

/// The first `left_columns` and one with no heading are aligned left, and the others right.
void print_table(const std::vector<Row>& rows, std::size_t left_columns) {
  std::vector<std::size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += i < left_columns || rows[0][i].empty() ? fmt::format("{:<{}}  ", row[i], widths[i])
                                                     : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

/// False if there are none.
bool print_counts(const CostReport& report) {
  std::vector<Row> rows{{"schedule", "ranks", "bytes", "rounds", "messages", "sent", "reduced", "scratch",
                         "peers", "work requests", "tasks", "counters"}};
  for (std::size_t i = 0; i < report.names.size(); ++i) {
    for (const CostReport::Group& group : report.groups) {
      for (std::size_t bytes = 0; bytes < group.cells[i].calls.size(); ++bytes) {
        const Counts& counts = group.cells[i].calls[bytes].counts;
        const TaskCounts& offloaded = group.cells[i].calls[bytes].offloaded;
        rows.push_back({report.names[i], std::to_string(group.size), bytes_text(report.bytes[bytes]),
                        std::to_string(counts.rounds), std::to_string(counts.messages),
                        bytes_text(counts.bytes_sent), bytes_text(counts.bytes_reduced),
                        bytes_text(counts.scratch_bytes), std::to_string(counts.peers),
                        std::to_string(counts.work_requests), std::to_string(offloaded.tasks),
                        std::to_string(offloaded.counters)});
      }
    }
  }
  if (rows.size() == 1) return false;
  fmt::print("Rounds on the critical path; then each figure for the rank where it is highest.\n");
  print_table(rows, 1);
  return true;
}

void print_traffic(const CostReport& report) {
  std::vector<Row> rows{
      {"schedule", "ranks", "hosts", "bytes", "trips", "messages", "sent", "host messages", "host bytes"}};
  for (std::size_t i = 0; i < report.names.size(); ++i) {
    for (const CostReport::Group& group : report.groups) {
      for (std::size_t bytes = 0; group.hosts > 1 && bytes < group.cells[i].calls.size(); ++bytes) {
        const CostReport::Cell::Call& call = group.cells[i].calls[bytes];
        rows.push_back({report.names[i], std::to_string(group.size), std::to_string(group.hosts),
                        bytes_text(report.bytes[bytes]), std::to_string(call.trips),
                        std::to_string(call.traffic.messages), bytes_text(call.traffic.bytes),
                        std::to_string(call.traffic.host_messages), bytes_text(call.traffic.host_bytes)});
      }
    }
  }
  if (rows.size() == 1) return;
  fmt::print(
      "\nBetween hosts: trips on the critical path, the sums over all hosts, and the busiest host's "
      "figures.\n");
  print_table(rows, 1);
}

Row prediction_row(const CostReport& report, Point point, const std::vector<Crossover>& crossovers) {
  const CostReport::Group& group = report.groups[point.group];
  Row row{std::to_string(group.size), std::to_string(group.hosts), bytes_text(report.bytes[point.bytes])};
  for (std::size_t i = 0; i < report.names.size(); ++i) {
    const std::optional<double> time = time_at(report, point, i);
    const bool is_marked =
        std::ranges::count(report.kinds, report.kinds[i]) > 1 && is_fastest(report, point, i);
    row.push_back(time ? fmt::format("{}{:.2f}", is_marked ? "* " : "", *time / 1000) : "-");
  }
  std::set<std::string_view> axes;
  for (const auto& [from, to, loser, winner] : crossovers) {
    if (to.group == point.group && to.bytes == point.bytes)
      axes.emplace(from.group == to.group ? "bytes" : "ranks");
  }
  row.push_back(axes.empty() ? "" : fmt::format("<- crossover in {}", fmt::join(axes, " and ")));
  return row;
}

std::string crossover_text(const CostReport& report, const Crossover& crossover) {
  const auto size = [&](Point point) { return report.groups[point.group].size; };
  const auto bytes = [&](Point point) { return bytes_text(report.bytes[point.bytes]); };
  const auto& [from, to, loser, winner] = crossover;
  const std::string where =
      from.group == to.group
          ? fmt::format("between {} and {} bytes at {} ranks", bytes(from), bytes(to), size(to))
          : fmt::format("between {} and {} ranks at {} bytes", size(from), size(to), bytes(to));
  return fmt::format("{} overtakes {} {}", report.names[winner], report.names[loser], where);
}

void print_predictions(const CostReport& report) {
  const std::vector<Crossover> crossovers = find_crossovers(report);
  std::vector<Row> rows{{"ranks", "hosts", "bytes"}};
  rows[0].insert(rows[0].end(), report.names.begin(), report.names.end());
  rows[0].emplace_back();
  for (std::size_t group = 0; group < report.groups.size(); ++group) {
    for (std::size_t bytes = 0; bytes < report.bytes.size(); ++bytes)
      rows.push_back(prediction_row(report, {group, bytes}, crossovers));
  }
  fmt::print("\nMicroseconds, predicted by LogGP with {}\n", to_text(report.model));
  print_table(rows, 0);
  if (!crossovers.empty()) fmt::print("\n");
  for (const Crossover& crossover : crossovers) fmt::print("{}\n", crossover_text(report, crossover));
}

Json to_json(const compiler::LogGP& link) {
  return {{"L", link.latency}, {"o", link.overhead}, {"g", link.gap}, {"G", link.gap_per_byte}};
}

Json to_json(const Counts& counts) {
  return {{"rounds", counts.rounds},
          {"messages", counts.messages},
          {"messages_received", counts.messages_received},
          {"total_messages", counts.total_messages},
          {"blocks_sent", counts.blocks_sent},
          {"bytes_sent", counts.bytes_sent},
          {"bytes_received", counts.bytes_received},
          {"bytes_reduced", counts.bytes_reduced},
          {"scratch_bytes", counts.scratch_bytes},
          {"peers", counts.peers},
          {"work_requests", counts.work_requests}};
}

Json to_json(const compiler::NetworkTraffic& traffic) {
  return {{"messages_between_hosts", traffic.messages},
          {"bytes_between_hosts", traffic.bytes},
          {"host_messages", traffic.host_messages},
          {"host_bytes", traffic.host_bytes}};
}

void add_cell(Json& all, const CostReport& report, std::size_t group, std::size_t schedule) {
  const CostReport::Cell& cell = report.groups[group].cells[schedule];
  const auto add = [&](const char* list) -> Json& {
    return all[list].emplace_back(
        Json{{"schedule", report.names[schedule]}, {"ranks", report.groups[group].size}});
  };
  if (!cell.error.empty()) add("errors")["message"] = cell.error;
  for (const std::string& note : cell.notes) add("notes")["message"] = note;
  for (std::size_t bytes = 0; bytes < cell.calls.size(); ++bytes) {
    Json& result = add("results");
    result["hosts"] = report.groups[group].hosts;
    result["bytes"] = report.bytes[bytes];
    result.update(to_json(cell.calls[bytes].counts));
    result["tasks"] = cell.calls[bytes].offloaded.tasks;
    result["counters"] = cell.calls[bytes].offloaded.counters;
    result["trips"] = cell.calls[bytes].trips;
    result.update(to_json(cell.calls[bytes].traffic));
    result["microseconds"] = cell.calls[bytes].nanoseconds / 1000;
    result["fastest"] = is_fastest(report, {group, bytes}, schedule);
  }
}

}  // namespace

bool CostReport::is_ok() const {
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto failed = [&](const Group& group) { return !group.cells[i].error.empty(); };
    const auto is_missing = [&](const Group& group) { return group.cells[i].calls.empty(); };
    if (std::ranges::any_of(groups, failed) || std::ranges::all_of(groups, is_missing)) return false;
  }
  return true;
}

void print_tables(const CostReport& report) {
  if (print_counts(report)) {
    print_traffic(report);
    print_predictions(report);
  }
  for (std::size_t i = 0; i < report.names.size(); ++i) {
    for (const CostReport::Group& group : report.groups) {
      for (const std::string& note : group.cells[i].notes)
        fmt::print("note: {}: {}\n", report.names[i], note);
    }
  }
}

void print_json(const CostReport& report) {
  const compiler::Model& model = report.model;
  Json all{{"ok", report.is_ok()},
           {"model",
            {{"inside", to_json(model.inside)},
             {"between", to_json(model.between)},
             {"local", {{"copy", model.local.copy}, {"reduce", model.local.reduce}}},
             {"nics", model.nics},
             {"stable_memory", model.stable_memory}}}};
  for (const char* list : {"results", "crossovers", "notes", "errors"}) all[list] = Json::array();
  for (std::size_t schedule = 0; schedule < report.names.size(); ++schedule) {
    for (std::size_t group = 0; group < report.groups.size(); ++group) add_cell(all, report, group, schedule);
  }
  const auto side = [&](Point point, std::size_t schedule) {
    return Json{{"ranks", report.groups[point.group].size},
                {"bytes", report.bytes[point.bytes]},
                {"schedule", report.names[schedule]}};
  };
  for (const auto& [from, to, loser, winner] : find_crossovers(report))
    all["crossovers"].push_back({{"from", side(from, loser)}, {"to", side(to, winner)}});
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace tutti::cli
