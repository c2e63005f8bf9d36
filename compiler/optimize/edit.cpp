#include "compiler/optimize/edit.hpp"

#include <iterator>
#include <numeric>

namespace tutti::compiler {

void set_stand_ins(StandIns& stand_ins, Run run, Run stand_in) {
  const std::span<std::int64_t> numbers = stand_ins[run];
  std::iota(numbers.begin(), numbers.end(), stand_in.first);
}

void substitute(Blocks& blocks, const StandIns& stand_ins, Buffer buffer) {
  const auto keeps_its_place = [&](Run run) { return stand_ins.all_equal(run, no_stand_in); };
  if (std::all_of(blocks.begin(), blocks.end(), keeps_its_place)) return;

  for (const Run run : std::exchange(blocks, {})) {
    const std::span<const std::int64_t> numbers = stand_ins[run];
    for (std::int32_t first = 0, count = 0; first < run.count; first += count) {
      const bool stays = numbers[first] == no_stand_in;
      count = 1;
      while (first + count < run.count && numbers[first + count] == numbers[first] + (stays ? 0 : count))
        ++count;
      append(blocks, stays ? slice(run, first, count) : Run{numbers[first], count, buffer});
    }
  }
}

void append_pair(Transfer& transfer, Run from, Run to) {
  append(transfer.from, from);
  append(transfer.to, to);
}

void add_to_steps(Schedule& schedule, std::vector<Transfer> added) {
  if (added.empty()) return;
  std::vector<Transfer> all;
  all.reserve(added.size() + schedule.transfers.size());
  std::merge(std::move_iterator(added.begin()), std::move_iterator(added.end()),
             std::move_iterator(schedule.transfers.begin()), std::move_iterator(schedule.transfers.end()),
             std::back_inserter(all), [](const Transfer& a, const Transfer& b) { return a.step < b.step; });
  schedule.transfers = std::move(all);
}

void add_before_steps(Schedule& schedule, std::vector<Transfer> added) {
  if (added.empty()) return;
  for (Transfer& transfer : added) transfer.step = 2 * transfer.step;
  for (Transfer& transfer : schedule.transfers) transfer.step = 2 * transfer.step + 1;
  add_to_steps(schedule, std::move(added));
}

void tidy(Schedule& schedule) {
  // It runs after every pass, so it goes through the transfers only once.
  auto kept = schedule.transfers.begin();
  std::uint32_t old_step = 0;
  std::uint32_t new_step = 0;
  for (Transfer& transfer : schedule.transfers) {
    if (!is_message(transfer.action) && transfer.to.empty()) continue;
    if (kept != schedule.transfers.begin() && transfer.step != old_step) ++new_step;
    old_step = std::exchange(transfer.step, new_step);
    if (&*kept != &transfer) *kept = std::move(transfer);
    ++kept;
  }
  schedule.transfers.erase(kept, schedule.transfers.end());
}

std::int64_t scratch_period(const Schedule& schedule, const Target& target) {
  return target.uneven ? schedule.size * schedule.pieces : schedule.pieces;
}

std::int64_t aligned(std::int64_t lowest, std::int64_t like, std::int64_t period) {
  return lowest + ((like - lowest) % period + period) % period;
}

std::int64_t grow_scratch(Schedule& schedule, const Target& target, Run like, std::int64_t count) {
  const std::int64_t position = row_number(schedule, like) * schedule.pieces + like.first % schedule.pieces;
  const std::int64_t first = aligned(schedule.scratch_blocks, position, scratch_period(schedule, target));
  schedule.scratch_blocks = first + count;
  return first;
}

Run save_to_scratch(Schedule& schedule, const Target& target, Run run, const Transfer& cause,
                    std::vector<Transfer>& copies) {
  const Run saved{grow_scratch(schedule, target, run, run.count), run.count, Buffer::scratch};
  copies.push_back({Action::copy, -1, cause.step, cause.where, {run}, {saved}});
  return saved;
}

}  // namespace tutti::compiler
