// Any text must load and expand to a well-formed schedule, or be refused with a diagnostic.
#include <cstdint>
#include <cstdlib>

#include "compiler/expand/expand.hpp"
#include "dsl/diagnostic.hpp"

namespace {

using namespace tutti;

constexpr compiler::Limits limits{.steps = 20'000, .bytes = 1 << 20};

std::optional<std::string_view> library(std::string_view /*path*/) {
  return "fn from_root() = wrap(root..root + size, size)  pattern exchange(data, peer) { send data to peer }";
}

bool in_bounds(const compiler::Schedule& schedule, const compiler::Run& run) {
  const dsl::KindTraits& kind = dsl::traits(schedule.kind);
  const dsl::Rows rows = run.buffer == compiler::Buffer::input ? kind.input : kind.output;
  const std::int64_t end = run.buffer == compiler::Buffer::scratch
                               ? schedule.scratch_blocks
                               : dsl::row_count(rows, schedule.size) * schedule.pieces;
  return run.first >= 0 && run.count > 0 && run.end() <= end;
}

void require_well_formed(const compiler::Schedule& schedule) {
  for (const compiler::Transfer& transfer : schedule.transfers) {
    if (transfer.peer < -1 || transfer.peer >= schedule.size) std::abort();
    for (const compiler::Blocks* blocks : {&transfer.from, &transfer.to}) {
      for (const compiler::Run& run : *blocks) {
        if (!in_bounds(schedule, run)) std::abort();
      }
    }
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    for (const dsl::Definition& definition : dsl::load_text({"fuzz.tutti", {data, data + size}}, library)) {
      compiler::Expander expander(definition, {4, 2, {0, 1, 0, 2}, {}}, limits);
      for (const int rank : {0, 3}) {
        const auto result = expander.expand(rank);
        if (const auto* schedule = std::get_if<compiler::Schedule>(&result)) require_well_formed(*schedule);
      }
    }
  } catch (const dsl::Error& error) {
    if (error.diagnostic().remark.line == 0) std::abort();
  }
  return 0;
}
