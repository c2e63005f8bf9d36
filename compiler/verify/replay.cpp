#include "compiler/verify/replay.hpp"

#include <fmt/core.h>

#include <utility>

#include "compiler/verify/lengths.hpp"

namespace tutti::compiler {
namespace {

const Blocks& payload(const Transfer& message) {
  return message.action == Action::send ? message.from : message.to;
}

class Replay {
 public:
  Replay(const SimulatedRank& source, const Schedule& optimized, const Target& target,
         const dsl::Location& definition)
      : source_(source),
        optimized_(optimized),
        target_(target),
        definition_(definition),
        lengths_(optimized, target.overlap != Overlap::none) {}

  void check(Terms& terms) const {
    require(optimized_.overlap == target_.overlap && optimized_.pieces == source_.schedule->pieces,
            definition_, "has another layout than was asked for");
    for (const Transfer& transfer : optimized_.transfers) check_transfer(transfer);
    check_messages();
    check_races(optimized_);
    check_hazards();
    check_data(terms);
  }

 private:
  void require(bool holds, const dsl::Location& where, std::string_view problem) const {
    if (holds) return;
    throw Fault(dsl::Code::wrong_result, where, fmt::format("rank {} {}", optimized_.rank, problem),
                {optimized_.rank});
  }

  [[nodiscard]] bool exists(Run run) const {
    if (run.first < 0 || run.count <= 0) return false;
    if (run.buffer == Buffer::scratch) return run.end() <= optimized_.scratch_blocks;
    if (target_.overlap != Overlap::none && run.buffer != shared_memory(optimized_, target_.overlap).name)
      return false;
    const auto has_buffer = run.buffer == Buffer::input ? dsl::has_input : dsl::has_result;
    return has_buffer(optimized_.kind, optimized_.rank, optimized_.root) &&
           run.end() <= buffer_blocks(optimized_, run.buffer);
  }

  /// In place, `input` may be written only where it is `output` too.
  [[nodiscard]] bool is_writable(Run run) const {
    if (run.buffer == Buffer::output)
      return optimized_.kind != dsl::Kind::bcast || optimized_.rank != optimized_.root;
    if (run.buffer == Buffer::scratch) return true;
    if (target_.overlap == Overlap::none) return false;
    const Run shared = shared_memory(optimized_, target_.overlap).input;
    return shared.first <= run.first && run.end() <= shared.end();
  }

  [[nodiscard]] bool are_equally_long(const Blocks& a, const Blocks& b) const {
    return block_count(a) == block_count(b) && !piece_mismatch(a, b, optimized_.pieces) &&
           (!target_.uneven || lengths_.match(a, lengths_, b));
  }

  void check_transfer(const Transfer& transfer) const {
    for (const Run run : transfer.from)
      require(exists(run), *transfer.where, "reads a block that it may not name");
    for (const Run run : transfer.to) {
      require(exists(run) && is_writable(run), *transfer.where, "writes a block that it may not write");
    }
    require(is_message(transfer.action) || are_equally_long(transfer.from, transfer.to), *transfer.where,
            "moves data between blocks of different lengths");
  }

  void check_messages() const {
    const auto next_message = [](auto from, const Schedule& schedule) {
      return std::find_if(from, schedule.transfers.end(),
                          [](const Transfer& t) { return is_message(t.action); });
    };
    const Schedule& written = *source_.schedule;
    auto before = next_message(written.transfers.begin(), written);
    auto after = next_message(optimized_.transfers.begin(), optimized_);
    while (before != written.transfers.end() && after != optimized_.transfers.end()) {
      require(before->action == after->action && before->peer == after->peer &&
                  are_equally_long(payload(*before), payload(*after)),
              *before->where, "has another message in the place of this one");
      const Transfer& old_message = *std::exchange(before, next_message(before + 1, written));
      const Transfer& new_message = *std::exchange(after, next_message(after + 1, optimized_));
      const bool step_went_on = before != written.transfers.end() && before->step == old_message.step;
      const bool step_goes_on = after != optimized_.transfers.end() && after->step == new_message.step;
      require(step_went_on == step_goes_on, *old_message.where, "groups its messages into other steps");
    }
    require(before == written.transfers.end() && after == optimized_.transfers.end(), definition_,
            "has another number of messages");
  }

  void check_hazards() const {
    enum class Use : std::uint8_t { none, stored, reduced, seeded };
    BlockTable<Use> uses(optimized_, Use::none);
    for_each_step(optimized_, [&](std::span<const Transfer> step) {
      if (std::all_of(step.begin(), step.end(), [](const Transfer& t) { return is_message(t.action); }))
        return;
      for (const Transfer& transfer : step) {
        if (transfer.action != Action::seed)
          uses.fill(transfer.to, is_reduction(transfer.action) ? Use::reduced : Use::stored);
      }
      for (const Transfer& transfer : step) {
        if (is_message(transfer.action)) continue;
        for (const Run run : transfer.from) {
          require(uses.all_equal(run, Use::none), *transfer.where,
                  "overwrites the source of a local transfer in its step");
        }
        if (transfer.action != Action::seed) continue;
        for (const Run run : transfer.to) {
          require(uses.all_equal(run, Use::reduced), *transfer.where,
                  "seeds a block twice, or with no reduction into it");
          uses.fill(run, Use::seeded);
        }
      }
      for (const Transfer& transfer : step) uses.fill(transfer.to, Use::none);
    });
  }

  void check_data(Terms& terms) const {
    std::vector<Term> traffic = source_.traffic;
    Machine machine(optimized_, terms);
    while (!machine.finished()) {
      machine.begin_step(traffic);
      machine.end_step(traffic);
    }
    require(traffic == source_.traffic, definition_, "sends other data");
    const std::span<const Term> result = machine.result();
    require(std::equal(result.begin(), result.end(), source_.machine.result().begin()), definition_,
            "ends with another result");
  }

  const SimulatedRank& source_;
  const Schedule& optimized_;
  const Target& target_;
  const dsl::Location& definition_;
  RowLengths lengths_;
};

}  // namespace

std::vector<Target> targets_of(const Schedule& schedule, bool allows_uneven) {
  std::vector<Target> targets;
  for (const bool uneven : {false, true}) {
    if (uneven && !allows_uneven) break;
    targets.push_back({Overlap::none, uneven});
    for (const Overlap overlap : allowed_overlaps(schedule.kind, schedule.rank, schedule.root, uneven)) {
      targets.push_back({overlap, uneven});
    }
  }
  return targets;
}

void check_optimized(const SimulatedRank& source, const Schedule& optimized, const Target& target,
                     Terms& terms, const dsl::Location& definition) {
  try {
    Replay(source, optimized, target, definition).check(terms);
  } catch (const Fault& fault) {
    constexpr std::array<std::string_view, 3> overlaps{
        "separate buffers", "buffers that start at one address", "one buffer that is a row of the other"};
    std::string& message = fault.failure().diagnostic.remark.message;
    message = fmt::format("{} once optimized for {}{}; the schedule is sound, so this is a compiler bug",
                          message, overlaps[static_cast<std::size_t>(target.overlap)],
                          target.uneven ? " and uneven rows" : "");
    fault.failure().compiler_bug = true;
    throw;
  }
}

}  // namespace tutti::compiler
