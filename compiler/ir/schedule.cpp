#include "compiler/ir/schedule.hpp"

#include <fmt/core.h>

#include <limits>

namespace tutti::compiler {
namespace {

std::string_view buffer_name(Buffer buffer) {
  if (buffer == Buffer::scratch) return "scratch";
  return buffer == Buffer::input ? "input" : "output";
}

std::string view_text(const Blocks& blocks) {
  std::string text;
  for (const Run& run : blocks) {
    text += fmt::format("{}{}[{}", text.empty() ? "" : " ++ ", buffer_name(run.buffer), run.first);
    text += run.count == 1 ? "]" : fmt::format("..{}]", run.end());
  }
  return text;
}

std::string transfer_text(const Transfer& transfer) {
  const std::string from = view_text(transfer.from);
  const std::string to = view_text(transfer.to);
  const int peer = transfer.peer;
  switch (transfer.action) {
    case Action::send:
      return from.empty() ? fmt::format("signal {}", peer) : fmt::format("send {} to {}", from, peer);
    case Action::recv:
      return to.empty() ? fmt::format("wait {}", peer) : fmt::format("recv {} from {}", to, peer);
    case Action::reduce: return fmt::format("reduce {} from {}", to, peer);
    case Action::copy: return fmt::format("copy {} to {}", from, to);
    case Action::combine: return fmt::format("reduce {} into {}", from, to);
    case Action::seed: return fmt::format("seed {} with {}", to, from);
  }
  return {};
}

std::string heading(const Schedule& schedule) {
  const dsl::KindTraits& kind = dsl::traits(schedule.kind);
  std::string text = fmt::format("{}, rank {} of {}", kind.name, schedule.rank, schedule.size);
  if (kind.rooted) text += fmt::format(", root {}", schedule.root);
  if (kind.output != dsl::Rows::none) text += fmt::format(", pieces {}", schedule.pieces);
  if (schedule.scratch_blocks > 0) text += fmt::format(", scratch blocks {}", schedule.scratch_blocks);
  if (schedule.overlap != Overlap::none) text += ", in place";
  return text + "\n";
}

}  // namespace

std::int64_t block_count(const Blocks& blocks) {
  std::int64_t count = 0;
  for (const Run& run : blocks) count += run.count;
  return count;
}

void append(Blocks& blocks, Run run) {
  if (!blocks.empty()) {
    Run& last = blocks.back();
    const bool fits = last.count <= std::numeric_limits<std::int32_t>::max() - run.count;
    if (last.buffer == run.buffer && last.end() == run.first && fits) {
      last.count += run.count;
      return;
    }
  }
  blocks.push_back(run);
}

std::string block_name(const Schedule& schedule, Buffer buffer, std::int64_t block) {
  for (const Scratch& scratch : schedule.scratches) {
    std::int64_t index = 0;
    for (const Run& run : scratch.blocks) {
      if (run.buffer == buffer && block >= run.first && block < run.end()) {
        return fmt::format("{}[{}]", scratch.name, index + block - run.first);
      }
      index += run.count;
    }
  }
  return fmt::format("{}[{}]", buffer_name(buffer), block);
}

std::string to_text(const Schedule& schedule) {
  std::string text = heading(schedule);
  int steps = 0;
  const Transfer* previous = nullptr;
  for (const Transfer& transfer : schedule.transfers) {
    if (previous == nullptr || transfer.step != previous->step) text += fmt::format("step {}\n", ++steps);
    previous = &transfer;
    const dsl::Location* where = transfer.where;
    text +=
        where == nullptr || where->source == nullptr
            ? fmt::format("  {}\n", transfer_text(transfer))
            : fmt::format("  {:<44}  # {}:{}\n", transfer_text(transfer), where->source->name, where->line);
  }
  return text;
}

}  // namespace tutti::compiler
