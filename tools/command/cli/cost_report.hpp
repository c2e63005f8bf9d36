// What `tutti cost` found, as tables and as JSON.
#pragma once

#include <string>
#include <vector>

#include "compiler/cost/counts.hpp"
#include "compiler/cost/loggp.hpp"
#include "compiler/cost/traffic.hpp"
#include "tools/command/cli/task_counts.hpp"

namespace tutti::cli {

struct CostReport {
  /// One schedule in one group.
  struct Cell {
    struct Call {
      compiler::Counts counts;
      compiler::NetworkTraffic traffic;
      std::uint64_t trips = 0;
      double nanoseconds = 0;
      TaskCounts offloaded;
    };
    std::vector<Call> calls;  ///< For each of `bytes`. Empty if it failed or a `require` refused the group.
    std::string error;
    std::vector<std::string> notes;
  };

  struct Group {
    int size = 1;
    int hosts = 1;
    std::vector<Cell> cells;  ///< For each of `names`.
  };

  std::vector<std::string> names;
  std::vector<dsl::Kind> kinds;  ///< For each of `names`. Only schedules of one kind are rivals.
  std::vector<std::uint64_t> bytes;
  std::vector<Group> groups;
  compiler::Model model;

  /// Nothing failed, and every schedule applies to some group.
  [[nodiscard]] bool is_ok() const;
};

/// Both leave the errors to the caller, though JSON also lists them.
void print_tables(const CostReport& report);
void print_json(const CostReport& report);

/// The predicted times, with a panel for each group.
std::string to_svg(const CostReport& report);

}  // namespace tutti::cli
