// The passes that keep a write from destroying what is still to be read.
#include <limits>

#include "compiler/optimize/edit.hpp"
#include "compiler/optimize/passes.hpp"

namespace tutti::compiler {
namespace {

class InputSaver {
 public:
  InputSaver(Schedule& schedule, const Target& target, const SharedMemory& shared)
      : schedule_(schedule),
        target_(target),
        shared_(shared),
        last_reads_(schedule, 0, {&shared.input, 1}),
        saved_(schedule, no_stand_in, {&shared.input, 1}) {
    for (const Transfer& transfer : schedule.transfers) last_reads_.fill(transfer.from, transfer.step);
  }

  void protect(std::span<Transfer> step) {
    for (Transfer& transfer : step) {
      if (!copies_.empty()) substitute(transfer.from, saved_, Buffer::scratch);
      drop_idle_moves(transfer,
                      [&](Run from, Run to) { return shared_.renamed(from) == shared_.renamed(to); });
      for (const Run run : transfer.to) {
        if (run.buffer == Buffer::output) save_input_under(run, transfer);
      }
    }
  }

  std::vector<Transfer> take_copies() { return std::move(copies_); }

 private:
  void save_input_under(Run written, const Transfer& writer) {
    const std::int64_t first = std::max(written.first, shared_.output.first);
    const std::int64_t end = std::min(written.end(), shared_.output.end());
    if (first >= end) return;
    const Run input = slice(shared_.input, first - shared_.output.first, end - first);
    const std::span<const std::uint32_t> last_reads = last_reads_[input];
    const std::span<const std::int64_t> saved = saved_[input];
    for_each_stretch(
        input.count, [&](std::int64_t i) { return last_reads[i] > writer.step && saved[i] == no_stand_in; },
        [&](std::int64_t offset, std::int64_t count) {
          const Run run = slice(input, offset, count);
          set_stand_ins(saved_, run, save_to_scratch(schedule_, target_, run, writer, copies_));
        });
  }

  Schedule& schedule_;
  const Target& target_;
  const SharedMemory& shared_;
  BlockTable<std::uint32_t> last_reads_;
  StandIns saved_;
  std::vector<Transfer> copies_;
};

bool is_local(const Transfer& transfer) { return !is_message(transfer.action); }

}  // namespace

void make_in_place_safe(Schedule& schedule, const Target& target) {
  schedule.overlap = target.overlap;
  if (target.overlap == Overlap::none) return;
  const SharedMemory shared = shared_memory(schedule, target.overlap);
  InputSaver saver(schedule, target, shared);
  for_each_step(schedule, [&](std::span<Transfer> step) { saver.protect(step); });
  add_before_steps(schedule, saver.take_copies());
  for_each_run(schedule, [&](Run& run) { run = shared.renamed(run); });
}

void snapshot_sources(Schedule& schedule, const Target& target) {
  if (std::none_of(schedule.transfers.begin(), schedule.transfers.end(), is_local)) return;
  BlockTable<std::uint32_t> written_in(schedule, std::numeric_limits<std::uint32_t>::max());
  std::vector<Transfer> snapshots;
  const auto read_snapshots = [&](Transfer& transfer) {
    for (const Run run : std::exchange(transfer.from, {})) {
      const std::span<const std::uint32_t> steps = written_in[run];
      std::int64_t done = 0;
      for_each_stretch(
          run.count, [&](std::int64_t i) { return steps[i] == transfer.step; },
          [&](std::int64_t offset, std::int64_t count) {
            if (offset > done) append(transfer.from, slice(run, done, offset - done));
            append(transfer.from,
                   save_to_scratch(schedule, target, slice(run, offset, count), transfer, snapshots));
            done = offset + count;
          });
      if (done < run.count) append(transfer.from, slice(run, done, run.count - done));
    }
  };
  for_each_step(schedule, [&](std::span<Transfer> step) {
    if (std::none_of(step.begin(), step.end(), is_local)) return;
    for (const Transfer& transfer : step) written_in.fill(transfer.to, transfer.step);
    for (Transfer& transfer : step) {
      if (is_local(transfer) && written_in.contains(transfer.from, transfer.step)) read_snapshots(transfer);
    }
  });
  add_before_steps(schedule, std::move(snapshots));
}

}  // namespace tutti::compiler
