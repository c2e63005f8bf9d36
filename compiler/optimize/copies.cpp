// The passes that get rid of copies.
#include <functional>

#include "compiler/optimize/edit.hpp"
#include "compiler/optimize/passes.hpp"

namespace tutti::compiler {
namespace {

bool copies_from(const Schedule& schedule, Buffer buffer) {
  return std::any_of(schedule.transfers.begin(), schedule.transfers.end(), [&](const Transfer& transfer) {
    return transfer.action == Action::copy && std::any_of(transfer.from.begin(), transfer.from.end(),
                                                          [&](Run run) { return run.buffer == buffer; });
  });
}

bool has_messages(std::span<const Transfer> step) {
  return std::any_of(step.begin(), step.end(), [](const Transfer& t) { return is_message(t.action); });
}

struct Writes {
  std::uint32_t count = 0;
  std::uint32_t last_step = 0;
};

BlockTable<Writes> find_writes(const Schedule& schedule) {
  BlockTable<Writes> table(schedule);
  for (const Transfer& transfer : schedule.transfers) {
    for (const Run run : transfer.to) {
      for (Writes& writes : table[run]) writes = {writes.count + 1, transfer.step};
    }
  }
  return table;
}

class Forwarder {
 public:
  explicit Forwarder(const Schedule& schedule)
      : originals_(schedule, no_stand_in), writes_(find_writes(schedule)) {}

  void forward(std::span<Transfer> step) {
    for (Transfer& transfer : step) substitute(transfer.from, originals_, Buffer::input);
    // A copy that is part of the result stays anyway. Once the next messages have overlapped it, reading it
    // is as good as reading `input`, and keeps runs whole.
    if (has_messages(step)) originals_.fill(std::exchange(results_, {}), no_stand_in);
    for (const Transfer& transfer : step) {
      if (is_reduction(transfer.action)) seed(transfer);
      originals_.fill(transfer.to, no_stand_in);
      if (transfer.action == Action::copy) remember(transfer);
    }
  }

  std::vector<Transfer> take_seeds() { return std::move(seeds_); }

 private:
  void seed(const Transfer& reduction) {
    Transfer seed{Action::seed, -1, reduction.step, reduction.where};
    for (const Run run : reduction.to) {
      const std::span<const std::int64_t> originals = originals_[run];
      for_each_stretch(
          run.count, [&](std::int64_t i) { return originals[i] != no_stand_in; },
          [&](std::int64_t offset, std::int64_t count) {
            Blocks from{slice(run, offset, count)};
            substitute(from, originals_, Buffer::input);
            seed.from.insert(seed.from.end(), from.begin(), from.end());
            append(seed.to, slice(run, offset, count));
          });
      // A view may name a block twice, which must not seed it twice.
      originals_.fill(run, no_stand_in);
    }
    if (!seed.to.empty()) seeds_.push_back(std::move(seed));
  }

  void remember(const Transfer& copy) {
    for_each_pair(copy.from, copy.to, [&](Run from, Run to) {
      if (from.buffer != Buffer::input) return;
      set_stand_ins(originals_, to, from);
      if (to.buffer != Buffer::output) return;
      const std::span<const Writes> writes = writes_[to];
      for_each_stretch(
          to.count, [&](std::int64_t i) { return writes[i].last_step == copy.step; },
          [&](std::int64_t offset, std::int64_t count) { append(results_, slice(to, offset, count)); });
    });
  }

  StandIns originals_;  ///< The block of `input` that each block now equals.
  BlockTable<Writes> writes_;
  Blocks results_;
  std::vector<Transfer> seeds_;
};

enum class Need : std::uint8_t { dead, live };

void keep_live_blocks(Transfer& copy, const BlockTable<Need>& needs) {
  rewrite_pairs(copy, [&](Run from, Run to) {
    const std::span<const Need> need = needs[to];
    for_each_stretch(
        to.count, [&](std::int64_t i) { return need[i] == Need::live; },
        [&](std::int64_t offset, std::int64_t count) {
          append_pair(copy, slice(from, offset, count), slice(to, offset, count));
        });
  });
}

/// Turns what is needed after a step into what is needed before it.
void step_back(std::span<const Transfer> step, BlockTable<Need>& needs) {
  for (const Transfer& transfer : step) {
    if (is_reduction(transfer.action)) needs.fill(transfer.to, Need::live);
  }
  for (const Transfer& transfer : step) {
    if (!is_reduction(transfer.action)) needs.fill(transfer.to, Need::dead);
  }
  for (const Transfer& transfer : step) needs.fill(transfer.from, Need::live);
}

}  // namespace

void drop_self_copies(Schedule& schedule, const Target& /*target*/) {
  for (Transfer& transfer : schedule.transfers) drop_idle_moves(transfer, std::equal_to());
}

void forward_input(Schedule& schedule, const Target& /*target*/) {
  if (!copies_from(schedule, Buffer::input)) return;
  Forwarder forwarder(schedule);
  for_each_step(schedule, [&](std::span<Transfer> step) { forwarder.forward(step); });
  add_to_steps(schedule, forwarder.take_seeds());
}

void drop_dead_copies(Schedule& schedule, const Target& /*target*/) {
  const auto is_copy = [](const Transfer& transfer) { return transfer.action == Action::copy; };
  if (std::none_of(schedule.transfers.begin(), schedule.transfers.end(), is_copy)) return;
  BlockTable<Need> needs(schedule, Need::dead);
  for_each_run(schedule, [&](Run run) {
    if (run.buffer == Buffer::output) needs.fill(run, Need::live);
  });
  std::vector<std::span<Transfer>> steps;
  for_each_step(schedule, [&](std::span<Transfer> step) { steps.push_back(step); });
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    for (Transfer& transfer : *step) {
      if (is_copy(transfer)) keep_live_blocks(transfer, needs);
    }
    step_back(*step, needs);
  }
}

void scratch_to_output(Schedule& schedule, const Target& target) {
  if (!copies_from(schedule, Buffer::scratch)) return;
  const BlockTable<Writes> writes = find_writes(schedule);
  StandIns homes(schedule, no_stand_in);
  for (const Transfer& copy : schedule.transfers) {
    if (copy.action != Action::copy) continue;
    for_each_pair(copy.from, copy.to, [&](Run from, Run to) {
      if (from.buffer != Buffer::scratch || to.buffer != Buffer::output) return;
      const std::span<const Writes> source = writes[from];
      const std::span<const Writes> result = writes[to];
      const std::span<std::int64_t> home = homes[from];
      for (std::int32_t i = 0; i < from.count; ++i) {
        if (home[i] == no_stand_in && source[i].last_step < copy.step && result[i].count == 1)
          home[i] = to.first + i;
      }
    });
  }
  for (Transfer& transfer : schedule.transfers) {
    substitute(transfer.from, homes, Buffer::output);
    substitute(transfer.to, homes, Buffer::output);
  }
  drop_self_copies(schedule, target);
}

}  // namespace tutti::compiler
