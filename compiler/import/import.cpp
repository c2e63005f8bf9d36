#include "compiler/import/import.hpp"

#include <fmt/core.h>

#include "compiler/import/write.hpp"
#include "compiler/verify/verify.hpp"
#include "dsl/load.hpp"

namespace tutti::msccl {
namespace {

/// A fault in the written schedule is one of the XML that its line stands for.
dsl::Diagnostic traced_back(dsl::Diagnostic diagnostic, const ScheduleText& schedule) {
  const auto trace_back = [&](dsl::Remark& remark) {
    const std::size_t line = remark.line == 0 || remark.line > schedule.origins.size() ? 1 : remark.line;
    remark = remark_at(schedule.origins[line - 1], std::move(remark.message));
  };
  trace_back(diagnostic.remark);
  for (dsl::Remark& note : diagnostic.notes) trace_back(note);
  return diagnostic;
}

Imported prove(const Algorithm& algorithm, ScheduleText schedule) try {
  const dsl::Definition definition = dsl::load_text({"the imported schedule", schedule.text}, {}).at(0);
  const compiler::Verdict verdict =
      compiler::verify(definition, compiler::Case{algorithm.size(), algorithm.root});
  if (verdict.failure) throw dsl::Error(verdict.failure->diagnostic);
  return {.text = std::move(schedule.text),
          .name = fmt::format("{}/{}", dsl::traits(definition.kind).name, definition.name),
          .ranks = algorithm.size()};
} catch (const dsl::Error& error) {
  dsl::Diagnostic diagnostic = traced_back(error.diagnostic(), schedule);
  if (diagnostic.code == dsl::Code::limit)
    diagnostic.remark =
        remark_at(algorithm.place, "as a schedule, this is too large: " + diagnostic.remark.message);
  throw dsl::Error(std::move(diagnostic));
}

}  // namespace

Imported import_xml(const dsl::Source& xml, const Options& options) {
  if (xml.text.size() > max_file_bytes) {
    throw dsl::Error(
        {dsl::Code::limit,
         {.message = fmt::format("{} is longer than the limit of {} MiB", xml.name, max_file_bytes >> 20)}});
  }
  const Algorithm algorithm = describe(xml, options);
  const Order order(algorithm);
  // A file that claims to serve both kinds of call is proved for both. Either schedule serves both.
  Imported imported;
  for (const bool in_place : {false, true}) {
    if (!(in_place ? algorithm.for_in_place : algorithm.for_separate_buffers)) continue;
    check_races(algorithm, order, in_place);
    ScheduleText schedule = write_schedule(algorithm, translate(algorithm, order, in_place));
    if (schedule.text == imported.text) continue;
    Imported proved = prove(algorithm, std::move(schedule));
    if (imported.text.empty()) imported = std::move(proved);
  }
  imported.slots_needed = order.slots_needed();
  imported.warnings = beyond_msccl(algorithm);
  return imported;
}

}  // namespace tutti::msccl
