#include "runtime/bindings/mpi/statistics.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

namespace tutti::mpi {
namespace {

struct Row {
  std::string_view function;
  std::string_view refusal;
  std::string_view schedule;
  std::string_view parameters;
  Engine engine = Engine::interpreter;
  auto operator<=>(const Row&) const = default;
};

struct Tally {
  std::mutex mutex;
  std::map<Row, std::uint64_t> calls;
};

/// Never destroyed, since MPI_Finalize may come from an exit handler.
Tally& tally() {
  static auto* const instance = new Tally;
  return *instance;
}

void count(const Row& row) {
  const std::lock_guard lock(tally().mutex);
  ++tally().calls[row];
}

std::string outcome_of(const Row& row) {
  if (!row.refusal.empty()) return fmt::format("{:<12} passed through: {}", "-", row.refusal);
  if (row.schedule.empty()) return fmt::format("{:<12} nothing to move", "-");
  return fmt::format("{:<12} {}{}{}", name_of(row.engine), row.schedule, row.parameters.empty() ? "" : " ",
                     row.parameters);
}

}  // namespace

bool statistics_wanted() {
  const char* setting = std::getenv("TUTTI_STATS");
  const std::string_view value = setting == nullptr ? "" : setting;
  return value == "1" || value == "on" || value == "true" || value == "yes";
}

void count_handled(std::string_view function, const Report& report) {
  count({function, {}, report.schedule, report.parameters, report.engine});
}

void count_passed(std::string_view function, Reason reason) { count({function, reason}); }

void print_statistics() {
  std::uint64_t handled = 0;
  std::uint64_t passed = 0;
  std::string table =
      fmt::format("  {:<30} {:>10}  {:<12} {}\n", "collective", "calls", "engine", "schedule");
  const std::lock_guard lock(tally().mutex);
  for (const auto& [row, calls] : tally().calls) {
    (row.refusal.empty() ? handled : passed) += calls;
    table += fmt::format("  {:<30} {:>10}  {}\n", row.function, calls, outcome_of(row));
  }
  std::fputs(fmt::format("tutti: handled {} calls, passed through {}\n{}", handled, passed, table).c_str(),
             stderr);
}

}  // namespace tutti::mpi
