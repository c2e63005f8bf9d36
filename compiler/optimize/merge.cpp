// The passes that make steps, transfers and runs fewer.
#include <limits>

#include "compiler/optimize/edit.hpp"
#include "compiler/optimize/passes.hpp"

namespace tutti::compiler {
namespace {

bool is_copy(const Transfer& transfer) { return transfer.action == Action::copy; }

bool continues(const Blocks& before, const Blocks& after) {
  return before.back().buffer == after.front().buffer && before.back().end() == after.front().first;
}

bool can_merge(const Transfer& before, const Transfer& after) {
  if (before.step != after.step || before.action != after.action || is_message(after.action)) return false;
  if (is_copy(after) && before.where == after.where) return true;
  return continues(before.from, after.from) && continues(before.to, after.to);
}

void join_runs(Blocks& blocks) {
  if (blocks.size() < 2) return;
  for (const Run run : std::exchange(blocks, {})) append(blocks, run);
}

void put_copies_last(std::span<Transfer> step) {
  const auto first_copy = std::find_if(step.begin(), step.end(), is_copy);
  if (std::all_of(first_copy, step.end(), is_copy)) return;
  std::vector<Transfer> copies;
  auto next = first_copy;
  for (Transfer& transfer : std::span(first_copy, step.end())) {
    (is_copy(transfer) ? copies.emplace_back() : *next++) = std::move(transfer);
  }
  std::move(copies.begin(), copies.end(), next);
}

}  // namespace

void overlap_copies(Schedule& schedule, const Target& /*target*/) {
  if (std::none_of(schedule.transfers.begin(), schedule.transfers.end(), is_copy)) return;
  constexpr std::uint32_t none = std::numeric_limits<std::uint32_t>::max();
  BlockTable<std::uint32_t> read_in(schedule, none);
  BlockTable<std::uint32_t> written_in(schedule, none);
  std::uint32_t open = none;  // The step before, if it has only copies.
  const auto depends_on_open = [&](const Transfer& transfer) {
    return written_in.contains(transfer.from, open) || written_in.contains(transfer.to, open) ||
           read_in.contains(transfer.to, open);
  };
  for_each_step(schedule, [&](std::span<Transfer> step) {
    if (open != none && std::none_of(step.begin(), step.end(), depends_on_open)) {
      for (Transfer& transfer : step) transfer.step = open;
    }
    open = std::all_of(step.begin(), step.end(), is_copy) ? step.front().step : none;
    if (open == none) return;
    for (const Transfer& copy : step) {
      read_in.fill(copy.from, open);
      written_in.fill(copy.to, open);
    }
  });
  for_each_step(schedule, put_copies_last);
}

void merge_runs(Schedule& schedule, const Target& /*target*/) {
  Transfer* last = nullptr;
  for (Transfer& transfer : schedule.transfers) {
    join_runs(transfer.from);
    join_runs(transfer.to);
    if (last == nullptr || !can_merge(*last, transfer)) {
      last = &transfer;
      continue;
    }
    rewrite_pairs(transfer, [&](Run from, Run to) { append_pair(*last, from, to); });
  }
}

}  // namespace tutti::compiler
